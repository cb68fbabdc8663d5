use super::*;
use crate::{parse, verify};

/// Parses `text` for a pointer width. `size` stands for the integer of that width.
fn module(text: &str, bits: u32) -> Module {
    let module =
        parse(&format!("pointers {bits}\nfile0 = \"k.cl\"\n{}", text.replace("size", &format!("i{bits}")))).unwrap();
    verify(&module).unwrap();
    module
}

fn launch(module: &Module, global: u64, local: u32, args: &[Arg]) -> Result<(), Error> {
    let range = NdRange { dimensions: 1, global: [global, 1, 1], local: [local, 1, 1], offset: [0; 3] };
    run(module, module.find_function("k").unwrap(), &range, args, &FloatEnv::IEEE)
}

const REVERSE: &str = "function @wait(): void {
    entry:
      barrier 1
      return
    }
    function @k(ptr.global, ptr.local, size): void {
    entry(data: ptr.global, shared: ptr.local, waiting: size):
      g: size = globalid.0
      l: size = localid.0
      mine: ptr.global = ptradd data, g
      x: i8 = load align 1 mine at file0:3:1
      to: ptr.local = ptradd shared, l
      store align 1 to, x
      waits: bool = ult l, waiting
      branch waits, wait, done
    wait:
      call @wait at file0:7:1
      mirror: size = sub size 3, l
      from: ptr.local = ptradd shared, mirror
      y: i8 = load align 1 from
      store align 1 mine, y
      jump done
    done:
      return
    }";

fn reverse(data: &mut [u8], waiting: u64, bits: u32) -> Result<(), Error> {
    let waiting = &waiting.to_le_bytes()[..bits as usize / 8];
    launch(&module(REVERSE, bits), 8, 4, &[Arg::buffer(data), Arg::Local { bytes: 4 }, Arg::Bytes(waiting)])
}

#[test]
fn barriers_order_local_memory() {
    for bits in [32, 64] {
        let mut data = *b"abcdefgh";
        reverse(&mut data, 4, bits).unwrap();
        assert_eq!(&data, b"dcbahgfe");
    }
}

#[test]
fn faults_have_positions() {
    assert_eq!(
        reverse(&mut [0; 7], 4, 32).unwrap_err().to_string(),
        "k.cl:3:1: out-of-bounds load of 1 bytes at offset 7 of argument 0, which has 7 bytes (work-item 7, 0, 0 of 'k')"
    );
    let error = reverse(&mut [0; 8], 2, 64).unwrap_err();
    assert_eq!((error.kind, error.position.line), (ErrorKind::DivergentBarrier, 7));
}

#[test]
fn overlapping_buffers_share_bytes_and_addresses() {
    let text = "function @k(ptr.global, ptr.global, ptr.global): void {
        slot0 = bytes 8 align 8
        entry(whole: ptr.global, part: ptr.global, count: ptr.global):
          a: size = bits whole
          b: size = bits part
          distance: size = sub b, a
          kept: ptr.private = slotaddr slot0
          before: ptr.global = ptradd part, size -4
          store align 8 kept, before
          loaded: ptr.global = load align 8 kept
          again: ptr.global = ptradd loaded, size 4
          byte: i8 = truncate distance
          store align 1 again, byte
          forged: ptr.global = bits b
          word: i32 = load align 4 forged
          old: i32 = atomic.add count, word
          return
        }";
    for bits in [32, 64] {
        let (mut bytes, mut count) = ([0; 16], [0; 4]);
        let whole = memory::cells(&mut bytes);
        let args = [Arg::Buffer(whole), Arg::Buffer(&whole[8..12]), Arg::buffer(&mut count)];
        launch(&module(text, bits), 3, 1, &args).unwrap();
        let error = launch(&module(text, bits), 1, 1, &[args[0], args[1], Arg::Null]).unwrap_err();
        assert_eq!((bytes[8], count[0], error.kind), (8, 24, ErrorKind::OutOfBounds));
    }
}

#[test]
fn calls_maps_relocations_and_swapped_parameters() {
    let text = r#"variable @a constant bytes 2 align 1 = "\x00\x05"
        variable @b constant bytes 4 align 4 = "\x01\x00\x00\x00", 0: @a
        function @fibonacci(i8): i8 {
        entry(n: i8):
          jump loop(i8 1, i8 0, n)
        loop(next: i8, this: i8, left: i8):
          sum: i8 = add this, next
          fewer: i8 = sub left, i8 1
          more: bool = ne left, i8 0
          branch more, loop(sum, next, fewer), done
        done:
          return this
        }
        function @k(ptr.global, i8x2): void {
        entry(out: ptr.global, n: i8x2):
          b: ptr.constant = globaladdr @b
          a: ptr.constant = load align 4 b
          copy bytes 1 align 1 out, a
          both: i8x2 = map @fibonacci n
          joined: i16 = bits both
          rest: ptr.global = ptradd out, i32 1
          store align 1 rest, joined
          return
        }"#;
    let module = module(text, 32);
    let mut out = [0; 3];
    launch(&module, 1, 1, &[Arg::buffer(&mut out), Arg::Bytes(&[10, 7])]).unwrap();
    assert_eq!(out, [5, 55, 13]);
    assert_eq!(launch(&module, 1, 1, &[Arg::Null]).unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn an_endless_kernel_can_be_cancelled() {
    let module = module("function @k(): void {\nentry:\n jump spin\nspin:\n jump spin\n}", 32);
    let program = Program::new(&module, FuncId::from_u32(0), &FloatEnv::IEEE).unwrap();
    let range = NdRange { dimensions: 1, global: [1; 3], local: [1; 3], offset: [0; 3] };
    let mut answers = [false, false, true].into_iter();
    assert_eq!(program.run(&range, &[], &mut || answers.next().unwrap()).unwrap_err().kind, ErrorKind::Cancelled);
}
