use super::*;
use crate::interp::{self, Arg};
use crate::{FloatEnv, NdRange, parse, verify};

const CALLER: &str = r#"file0 = "caller.cl"
    variable @table constant bytes 0 align 4
    function @helper(): i32 internal {
    entry:
      p: ptr.constant = globaladdr @table at file0:2:3
      x: i32 = load align 4 p
      return x
    }
    function @f(): i32 at file0:4:1
    function @main(ptr.global): void at file0:5:1 {
    entry(out: ptr.global):
      a: i32 = call @helper
      b: i32 = call @f at file0:6:7
      c: i32 = add a, b
      store align 4 out, c
      return
    }"#;

const LIBRARY: &str = r#"file0 = "library.cl"
    variable @table constant bytes 4 align 4 = "\x28\x00\x00\x00"
    function @unused(): void {
    entry:
      return
    }
    function @helper(): i32 internal {
    entry:
      return i32 2
    }
    function @f(): i32 at file0:1:1 {
    entry:
      a: i32 = call @helper at file0:2:2
      return a
    }"#;

fn link_texts(texts: &[&str]) -> Result<Module, LinkError> {
    let modules: Vec<_> = texts.iter().map(|text| parse(text).unwrap()).collect();
    link(&modules.iter().collect::<Vec<_>>())
}

#[test]
fn exported_names_join_and_internal_ones_do_not() {
    for texts in [[CALLER, LIBRARY], [LIBRARY, CALLER]] {
        let module = link_texts(&texts).unwrap();
        verify(&module).unwrap();
        check(&module).unwrap();
        let main = module.find_function("main").unwrap();
        let (range, mut out) = (NdRange { dimensions: 1, global: [1; 3], local: [1; 3], offset: [0; 3] }, [0; 4]);
        interp::run(&module, main, &range, &[Arg::buffer(&mut out)], &FloatEnv::IEEE).unwrap();
        assert_eq!(u32::from_le_bytes(out), 42);
    }
}

#[test]
fn extract_takes_only_what_is_used() {
    let module = link_texts(&[CALLER, LIBRARY]).unwrap();
    let extracted = extract(&module, &[module.find_function("f").unwrap()]);
    assert!(extracted.functions.values().map(|function| &function.name).eq(["f", "helper"]));
}

#[test]
fn problems_have_positions() {
    assert_eq!(
        check(&parse(CALLER).unwrap()).unwrap_err().to_string(),
        "caller.cl:2:3: error: undefined variable 'table'\ncaller.cl:6:7: error: undefined function 'f'"
    );
    assert_eq!(
        link_texts(&[CALLER, &CALLER.replace("caller.cl", "twin.cl")]).unwrap_err().to_string(),
        "twin.cl:5:1: error: duplicate definition of function 'main' (the other is at caller.cl:5:1)"
    );
    assert_eq!(
        link_texts(&[LIBRARY, "function @f(): f32"]).unwrap_err().to_string(),
        "library.cl:1:1: error: conflicting types for function 'f'"
    );
    let back =
        "file0 = \"g.cl\"\nfunction @f(): i32\nfunction @g(): i32 {\nb:\nx: i32 = call @f at file0:6:7\nreturn x\n}";
    let looping = LIBRARY.replace("call @helper", "call @g") + "\nfunction @g(): i32";
    assert_eq!(
        check(&link_texts(&[back, &looping]).unwrap()).unwrap_err().to_string(),
        "g.cl:6:7: error: recursion is not allowed in OpenCL: 'f' calls itself through 'g'"
    );
}
