//! Nothing in the calling thread matters, or is left changed. It is among the board's tests because those run on ARM.
#![allow(unsafe_code)]

use std::sync::mpsc::channel;

use quadrille_hostrt::{Buffer, Context, Device, DeviceKind, Geometry, Program, Queue, Settings};

/// Room for C's `fenv_t`.
type FloatState = [u32; 8];

unsafe extern "C" {
    safe fn fegetenv(state: &mut FloatState) -> i32;
    fn fesetenv(state: &FloatState) -> i32;
}

/// The words of `fenv_t` that hold MXCSR, or ARM's control and status registers.
const REGISTERS: std::ops::Range<usize> = if cfg!(target_arch = "x86_64") { 7..8 } else { 0..2 };
/// Rounds up, flushes denormals, and traps on every exception where the processor can.
const HOSTILE: u32 = if cfg!(target_arch = "x86_64") { 0xc040 } else { 0x0340_9f00 };

const SOURCE: &str = r#"kernel void k(global float *x, global double *y) {
    x[0] = 1.0f / 0.0f;
    x[1] = 0.1f + 0.7f;
    x[2] = 1e-38f / 16;
    x[3] = x[3] / 3 + sqrt(x[4]) * x[5] + native_exp2(x[4]);
    x[4] = x[6] * x[6];
    y[0] = x[5] / 7.0 * 1e-310;
    printf("%f %g\n", x[3], y[0]);
}"#;

fn float_state() -> FloatState {
    let mut state = [0; 8];
    assert_eq!(fegetenv(&mut state), 0);
    state
}

/// The results and the text of one launch by the queue's thread, and one by this thread.
fn observe(device: &Device) -> (Vec<u32>, Vec<u8>) {
    let (context, (sender, printed)) = (Context::with_settings(device, Settings::default()), channel());
    context.on_print(move |text| sender.send(text.to_vec()).unwrap());
    let built = Program::build(&context, SOURCE, "").unwrap();
    let kernel = Program::from_binary(&context, built.binary()).unwrap().kernel("k").unwrap();
    let x = Buffer::from_slice(&context, &[0.0f32, 0.0, 0.0, 1.0, 2.0, 0.3, 3e-20]).unwrap();
    let (y, queue) = (Buffer::new(&context, 8).unwrap(), Queue::new(&context).unwrap());
    let launch = || kernel.launch(&Geometry::new(&[1]), &[(&x).into(), (&y).into()]).unwrap();
    queue.enqueue(launch(), &[]).wait().unwrap();
    queue.run(launch(), &[]).unwrap();
    ([x, y].iter().flat_map(|buffer| buffer.to_vec().unwrap()).collect(), printed.try_iter().flatten().collect())
}

#[test]
fn float_state_and_stack_size_do_not_matter() {
    let all = || {
        let [emulator, interpreter] = [DeviceKind::Emulator, DeviceKind::Interpreter].map(Device::of_kind);
        [emulator, interpreter].map(|devices| observe(&devices.unwrap()[0]))
    };
    let in_hostile_state = move || {
        let mut state = float_state();
        state[REGISTERS.start] = HOSTILE;
        // SAFETY: this thread does no arithmetic of its own from here on.
        unsafe { fesetenv(&state) };
        let (before, results) = (float_state(), all());
        assert_ne!(before[REGISTERS.start] & HOSTILE, 0);
        assert_eq!(float_state()[REGISTERS], before[REGISTERS]);
        results
    };
    let results = std::thread::Builder::new().stack_size(128 << 10).spawn(in_hostile_state).unwrap().join().unwrap();
    assert_eq!(results, all());
    assert_eq!(results[0].0[..2], [0x7f80_0000, 0x3f4c_cccd]);
}
