use std::sync::mpsc::channel;
use std::time::Duration;

use quadrille_hostrt::{
    Addressing, Arg, Buffer, ChannelOrder, ChannelType, Context, Error, Filter, Geometry, Image, ImageFormat,
    ImageLayout, ImageShape, Kernel, Program, Queue, Result, Sampler, Settings,
};

use crate::{context, context_with};

fn kernel(context: &Context, source: &str) -> Kernel {
    Program::build(context, source, "").unwrap().kernel("k").unwrap()
}

fn run(context: &Context, kernel: &Kernel, geometry: Geometry, args: &[Arg]) -> Result<()> {
    Queue::new(context)?.run(kernel.launch(&geometry, args)?, &[]).map(drop)
}

const ADD: &str = "kernel void k(global int* a, int b) { a[get_global_id(0)] += b; }";

#[test]
fn changing_arguments_soon_stop_compiling() {
    for (specialize, variants) in [(true, 4), (false, 1)] {
        let context = context_with(Settings { specialize, ..Settings::default() });
        let (kernel, sums) = (kernel(&context, ADD), Buffer::new(&context, 4 * 40).unwrap());
        for size in 1..=40 {
            run(&context, &kernel, Geometry::new(&[size]), &[(&sums).into(), (size as i32).into()]).unwrap();
        }
        assert_eq!(sums.to_vec::<i32>().unwrap(), Vec::from_iter((1..=40).map(|first| (first..=40).sum::<i32>())));
        assert_eq!(kernel.variant_count(), variants);
    }
}

#[test]
fn code_for_any_height_runs_a_single_group() {
    let context = context_with(Settings { timeout: Some(Duration::from_secs(30)), ..Settings::default() });
    let source = "kernel void k(global int* a, int n) {
        barrier(CLK_GLOBAL_MEM_FENCE);
        a[8 * get_global_id(1) + get_global_id(0)] += n;
    }";
    let (kernel, sums) = (kernel(&context, source), Buffer::new(&context, 4 * 128).unwrap());
    for (n, height) in [(1, 8), (2, 8), (4, 16), (8, 8)] {
        run(&context, &kernel, Geometry::new(&[8, height]).with_local(&[8, 8]), &[(&sums).into(), n.into()]).unwrap();
    }
    assert_eq!(sums.to_vec::<i32>().unwrap(), [[15; 64], [4; 64]].concat());
}

#[test]
fn overlapping_arguments_get_code_of_their_own() {
    let context = context();
    let kernel = kernel(&context, "kernel void k(global int* a, global int* b) { a[32] = 7; a[0] = b[0]; }");
    let (a, other) = (Buffer::new(&context, 256).unwrap(), Buffer::new(&context, 128).unwrap());
    for (b, expected) in [(other, 0), (a.sub_buffer(128, 128).unwrap(), 7)] {
        a.fill(0, 256, &[0]).unwrap();
        run(&context, &kernel, Geometry::new(&[1]), &[(&a).into(), (&b).into()]).unwrap();
        assert_eq!(a.to_vec::<i32>().unwrap()[0], expected);
    }
}

#[test]
fn bad_launches_are_refused_with_their_cause() {
    let context = context();
    let (kernel, buffer) = (kernel(&context, ADD), Buffer::new(&context, 4096).unwrap());
    let refusal = |geometry: Geometry, args: &[Arg]| kernel.launch(&geometry, args).err().unwrap();
    let (args, size) = ([Arg::from(&buffer), 1.into()], Geometry::new(&[1024]));
    assert!(matches!(refusal(size.with_local(&[3]), &args), Error::GroupSize(_)));
    assert!(matches!(refusal(size.with_local(&[512]), &args), Error::GroupSize(_)));
    assert!(matches!(refusal(size.with_offset(&[u32::MAX as usize]), &args), Error::GlobalOffset(_)));
    assert!(matches!(refusal(size, &args[..1]), Error::Argument(_)));
    assert_eq!(refusal(size, &[Arg::Null, 1u8.into()]).to_string(), "parameter `int b` needs a value of 4 bytes");
    let foreign = Buffer::new(&Context::with_settings(context.device(), Settings::default()), 4).unwrap();
    assert_eq!(refusal(size, &[(&foreign).into(), 1.into()]), Error::WrongContext);
}

#[test]
fn faults_and_printing_reach_the_context() {
    let (context, (sender, heard)) = (context(), channel());
    let printer = sender.clone();
    context.on_print(move |text| printer.send(String::from_utf8_lossy(text).into_owned()).unwrap());
    context.on_fault(move |message| sender.send(message.into()).unwrap());
    let kernel = kernel(&context, "kernel void k(global int* a, int i) {\nprintf(\"%d\", i);\na[i] = 1;\n}");
    let args = [(&Buffer::new(&context, 16).unwrap()).into(), 4.into()];
    assert!(matches!(run(&context, &kernel, Geometry::new(&[1]), &args), Err(Error::Fault(_))));
    assert_eq!(heard.recv().unwrap(), "4");
    assert!(heard.recv().unwrap().starts_with("kernel `k`: program.cl:3:"));
}

#[test]
fn local_memory_does_not_show_another_contexts_data() {
    let source = "kernel void k(global int* out, local volatile int* shared, int secret) {
        for (int i = get_local_id(0); i < 4096; i += 16) { out[i] = shared[i]; shared[i] = secret; }
    }";
    let first = context();
    let second = Context::with_settings(first.device(), first.settings().clone());
    for (context, secret) in [(first, 0x5ec2e7), (second, 1)] {
        let out = Buffer::new(&context, 4 * 4096).unwrap();
        let args = [(&out).into(), Arg::Local(4 * 4096), secret.into()];
        run(&context, &kernel(&context, source), Geometry::new(&[16]).with_local(&[16]), &args).unwrap();
        assert!(!out.to_vec::<i32>().unwrap().contains(&0x5ec2e7));
    }
}

#[test]
fn a_small_stack_can_build_deeply_nested_source() {
    let source = format!("kernel void k(global int* a) {{ *a = {}*a{}; }}", "(1 + ".repeat(200), ")".repeat(200));
    let build_and_run = move || {
        let context = context();
        let out = Buffer::new(&context, 4).unwrap();
        run(&context, &kernel(&context, &source), Geometry::new(&[1]), &[(&out).into()]).unwrap();
        out.to_vec::<i32>().unwrap()
    };
    assert_eq!(std::thread::Builder::new().stack_size(256 << 10).spawn(build_and_run).unwrap().join().unwrap(), [200]);
}

#[test]
fn a_kernel_samples_one_image_into_another() {
    let source = "kernel void k(image2d_t in, sampler_t sampler, write_only image2d_t out) {
        int x = get_global_id(0);
        write_imagef(out, (int2)(x, 0), read_imagef(in, sampler, (float2)(x + 1, 1)));
    }";
    let (context, format) = (context(), ImageFormat::new(ChannelOrder::R, ChannelType::Unorm8).unwrap());
    let layout = ImageLayout { shape: ImageShape::D2, format, size: [2, 2, 1] };
    let input = Image::from_slice(&context, layout, &[0u8, 40, 80, 200]).unwrap();
    let output = Image::over(&Buffer::from_slice(&context, &[9u8; 6]).unwrap(), layout, 3).unwrap();
    let sampler = Sampler { is_normalized: false, addressing: Addressing::Clamp, filter: Filter::Linear };
    let (kernel, mut args) = (kernel(&context, source), [(&input).into(), sampler.into(), (&output).into()]);
    run(&context, &kernel, Geometry::new(&[3]), &args).unwrap();
    assert_eq!(output.buffer().to_vec::<u8>().unwrap(), [80, 60, 9, 9, 9, 9]);
    assert_eq!(output.to_vec::<u8>().unwrap(), [80, 60, 9, 9]);
    args[0] = input.buffer().into();
    let refusal = run(&context, &kernel, Geometry::new(&[1]), &args).unwrap_err();
    assert_eq!(refusal.to_string(), "parameter `image2d_t in` needs an image of that type");
}

#[test]
fn progress_counts_each_step_once() {
    let source = "kernel void plain(global uint *p) { p[get_global_id(1) * 100 + get_global_id(0)] = 1; }
        kernel void loops(global uint *p) { for (uint i = get_global_id(0); i < 9000; i += 1000 + p[9999]) p[i] += i; }
        kernel void meets(global uint *p) {
            local uint row[50];
            row[get_local_id(0)] = p[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            p[get_global_id(1) * 100 + get_global_id(0)] = row[49 - get_local_id(0)];
        }";
    for board in ["pi3b", "pi4", "pi5"].map(|name| quadrille_hostrt::Board::from_name(name).unwrap()) {
        let progress = std::sync::Arc::<quadrille_hostrt::Progress>::default();
        let device = quadrille_hostrt::Device::emulated(quadrille_hostrt::Emulation { board, ..Default::default() });
        let settings = Settings { progress: Some(progress.clone()), ..Settings::default() };
        let context = quadrille_hostrt::Context::with_settings(&device.unwrap(), settings);
        let (program, buffer) =
            (Program::build(&context, source, "").unwrap(), Buffer::new(&context, 160_000).unwrap());
        for name in program.kernel_names() {
            let geometry = Geometry::new(&[100, 400]).with_local(&[50, 1]);
            let launch = program.kernel(name).unwrap().launch(&geometry, &[(&buffer).into()]).unwrap();
            Queue::new(&context).unwrap().run(launch, &[]).unwrap();
            assert_eq!(progress.share(), Some(1.0), "{name} on {board:?}: {progress:?}");
        }
    }
}
