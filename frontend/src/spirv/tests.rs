//! Modules that need no builtins, assembled by `spirv-as` and run on the interpreter.

use std::process::Command;

use quadrille_ir::interp::{self, Arg};
use quadrille_ir::{FloatEnv, Module, NdRange};

use super::*;
use crate::builtins::Overload;

struct NoBuiltins;

impl Builtins for NoBuiltins {
    fn overloads(&self, _: &str) -> Vec<Overload> {
        Vec::new()
    }
}

fn assemble(text: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let output = Command::new("spirv-as").arg(file.path()).args(["--target-env", "spv1.4", "-o", "-"]).output();
    let output = output.expect("spirv-as, of the package spirv-tools, is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The module in `fixtures/`, in the addressing model of this width.
fn sample(bits: u32) -> String {
    include_str!("fixtures/sample.spvasm").replace("BITS", &bits.to_string())
}

fn try_read(bytes: &[u8], bits: u32, values: &[Specialization]) -> Result<Module> {
    let compiled = read("m.spv", bytes, &Options::default(), &Environment::new(bits), values, &NoBuiltins);
    compiled.map(|compiled| compiled.module).map_err(|diagnostics| diagnostics.log)
}

fn run(module: &Module) -> Vec<i32> {
    let mut out = [0; 48];
    let range = NdRange { dimensions: 1, global: [1; 3], local: [1; 3], offset: [5, 0, 0] };
    let args = [Arg::buffer(&mut out), Arg::Bytes(&[3, 0, 0, 0, 4, 0, 0, 0]), Arg::Bytes(&48u64.to_le_bytes())];
    let (id, kernel) = module.kernels().next().unwrap();
    interp::run(module, id, &range, &args[..kernel.params.len()], &FloatEnv::IEEE).unwrap();
    out.as_chunks().0.iter().copied().map(i32::from_le_bytes).collect()
}

#[test]
fn either_addressing_model_runs_at_either_width() {
    for (own, target) in [(32, 32), (32, 64), (64, 32), (64, 64)] {
        let module = try_read(&assemble(&sample(own)), target, &[]).unwrap();
        let node = own as i32 / 8 * 3;
        assert_eq!(run(&module), [5, 14, 4, 3, 30, node, 7, 2, 1, -1 << 30, 20, 0], "{own} on {target}");
    }
}

#[test]
fn built_in_variables_may_have_any_storage_class() {
    for class in ["UniformConstant", "CrossWorkgroup"] {
        let text = sample(32).replace("%ids_ptr Input", &format!("%ids_ptr {class}"));
        let text = text.replace("OpTypePointer Input", &format!("OpTypePointer {class}"));
        assert_eq!(run(&try_read(&assemble(&text), 32, &[]).unwrap())[0], 5);
    }
}

#[test]
fn specialisation_reaches_constant_expressions() {
    let bytes = assemble(&sample(64));
    assert_eq!(specialization_constants("m.spv", &bytes).unwrap(), [(9, 4), (2, 1)]);
    let result = run(&try_read(&bytes, 32, &[(9, vec![10, 0, 0, 0]), (2, vec![0])]).unwrap());
    assert_eq!((result[1], result[10]), (20, 10));
    assert!(try_read(&bytes, 32, &[(9, vec![1])]).unwrap_err().contains("constant 9 has 4 bytes, not 1"));
}

#[test]
fn kernels_keep_their_description_in_either_byte_order() {
    let swapped: Vec<_> = assemble(&sample(32)).chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    let text = try_read(&swapped, 32, &[]).unwrap().to_string();
    let expected = r#"kernel size 1 1 1 "reqd_work_group_size(1,1,1) vec_type_hint(float4)"
  param "out" "int*" buffer restrict
  param "pair" "struct pair" aggregate bytes 8 align 4"#;
    assert!(text.contains(expected), "{text}");
}

#[test]
fn refusals_name_their_cause() {
    for (from, to, message) in [
        ("OpCapability Kernel", "OpCapability Shader", "m.spv: error: this is a Vulkan or OpenGL shader"),
        (
            "OpTypeBool",
            "OpTypeImage %void 2D 1 0 0 0 Unknown ReadOnly",
            "images are not supported (OpTypeImage at word",
        ),
        ("OpSMod %int", "OpImageQueryLevels %int %id\n%unused = OpSMod %int", "sample.cl:7:3: error: this instruction"),
        ("OpCompositeExtract %int %a 0", "OpCompositeExtract %int %a 2", "has no member 2"),
        ("OpSMod %int %minus", "OpSMod %int %flag", "invalid SPIR-V: function"),
        ("OpReturnValue %swapped", "%again = OpFunctionCall %Pair %swap %given\nOpReturnValue %again", "recursion"),
    ] {
        let error = try_read(&assemble(&sample(32).replace(from, to)), 32, &[]).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    let mut bytes = assemble(&sample(32));
    bytes[15] = 1;
    assert!(try_read(&bytes, 32, &[]).unwrap_err().contains("id limit"));
}

#[test]
fn damaged_modules_never_panic() {
    let bytes = assemble(&sample(32));
    let mut refused = 0;
    for at in (0..bytes.len()).step_by(4) {
        refused += usize::from(try_read(&bytes[..at], 32, &[]).is_err());
        let word = u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        for changed in [0, u32::MAX, word.wrapping_add(1), word.wrapping_sub(1), word ^ 1 << 16, word ^ 8] {
            let damaged = [&bytes[..at], &changed.to_le_bytes(), &bytes[at + 4..]].concat();
            refused += usize::from(try_read(&damaged, 64, &[]).is_err());
        }
    }
    assert!(refused > bytes.len() / 2);
}
