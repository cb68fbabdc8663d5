//! What the IR records beyond results.

use quadrille_frontend::Environment;
use quadrille_ir::{BinaryOp, Flags, Inlining, Inst, Module, Op, ParamKind, Type, Unroll};

use crate::{compile_in, module};

fn instructions(module: &Module) -> impl Iterator<Item = &Inst> {
    let functions = module.functions.values();
    functions
        .flat_map(|function| function.blocks.values().flat_map(|block| &block.body).map(|&it| &function.values[it]))
}

fn flags_of(module: &Module, op: BinaryOp) -> Vec<Flags> {
    instructions(module).filter(|it| it.op == Op::Binary(op)).map(|it| it.flags).collect()
}

#[test]
fn kernels_describe_their_arguments() {
    let source = "typedef struct { int a; char b; } S; typedef global uint *Buffer; enum E { A };
        __attribute__((reqd_work_group_size(8, 2 * 2, 1))) kernel __attribute__((vec_type_hint(float4)))
        void k(const global unsigned int *restrict a, volatile local float3 *b, constant S *c, S d, Buffer e,
               enum E f, const unsigned char g, global struct T *h) {}";
    let module = module(source, "");
    let kernel = module.kernels().next().unwrap().1.kernel.as_ref().unwrap();
    assert_eq!(kernel.required_local_size, Some([8, 4, 1]));
    assert_eq!(kernel.attributes, "reqd_work_group_size(8,4,1) vec_type_hint(float4)");
    let params = kernel.params.iter();
    let found: Vec<_> =
        params.map(|it| (&*it.type_name, it.kind, [it.is_const, it.is_restrict, it.is_volatile])).collect();
    let expected = [
        ("uint*", ParamKind::Buffer, [true, true, false]),
        ("float3*", ParamKind::Local { align: 16 }, [false, false, true]),
        ("S*", ParamKind::Buffer, [true, false, false]),
        ("S", ParamKind::Aggregate { bytes: 8, align: 4 }, [false; 3]),
        ("Buffer", ParamKind::Buffer, [false; 3]),
        ("enum E", ParamKind::Value, [false; 3]),
        ("uchar", ParamKind::Value, [false; 3]),
        ("struct T*", ParamKind::Buffer, [false; 3]),
    ];
    assert_eq!(found, expected);
    assert_eq!(kernel.params[7].name, "h");
}

#[test]
fn loops_and_functions_keep_their_hints() {
    let source = "#define N 2
        __attribute__((noinline)) void f(int n) {
            #pragma unroll
            for (int i = 0; i < n; i++) {}
            #pragma unroll N * 2
            while (n--) {}
            #pragma nounroll
            do {} while (n++);
            __attribute__((opencl_unroll_hint(3))) for (;;) {}
        }";
    let module = module(source, "");
    let function = module.functions.values().next().unwrap();
    let hints: Vec<_> = function.blocks.values().map(|block| block.unroll).filter(|&it| it != Unroll::Auto).collect();
    assert_eq!(hints, [Unroll::Full, Unroll::By(4), Unroll::By(1), Unroll::By(3)]);
    assert_eq!(function.inlining, Inlining::Never);
}

#[test]
fn contraction_stays_within_an_expression_and_obeys_the_pragma() {
    let source = "void f(global float *p) {
        p[0] += p[1] * p[2];
        float product = p[1] * p[2];
        p[0] += product;
        {
            #pragma OPENCL FP_CONTRACT OFF
            p[0] += p[1] * p[2];
        }
        p[0] = p[1] * p[2] + p[3];
    }";
    let (on, off) = (Flags::CONTRACT, Flags::empty());
    for op in [BinaryOp::FMul, BinaryOp::FAdd] {
        assert_eq!(flags_of(&module(source, ""), op), [on, off, off, on]);
        assert_eq!(flags_of(&module(source, "-cl-mad-enable"), op), [on; 4]);
        assert_eq!(flags_of(&module(source, "-cl-fast-relaxed-math"), op), [on | Flags::FINITE | Flags::RELAXED; 4]);
    }
}

#[test]
fn a_store_to_elements_touches_only_them() {
    let module = module("void f(global float4 *p, float2 v) { p->wx = v; }", "");
    let function = module.functions.values().next().unwrap();
    let accesses = instructions(&module).filter(|it| !it.op.is_pure());
    let stored: Vec<_> = accesses.map(|it| (it.op, function.type_of(it.args[1]))).collect();
    assert_eq!(stored, [(Op::Store { align: 4 }, Type::F32), (Op::Store { align: 16 }, Type::F32)]);
}

#[test]
fn an_access_claims_no_more_alignment_than_it_has() {
    for (expression, align) in [
        ("*(bytes + i)", 1),
        ("(&bytes[0] + 1)[i]", 1),
        ("wide[i]", 4),
        ("*packed->numbers", 1),
        ("*(i ? &number : &loose->number)", 4),
        ("*(i ? &number : unaligned)", 1),
        ("*(__typeof__(&number))unaligned", 4),
        ("*(__typeof__(number) *)unaligned", 4),
    ] {
        let source = format!(
            "typedef int Wide __attribute__((aligned(16))), Unaligned __attribute__((aligned(1)));
            constant char bytes[8] __attribute__((aligned(4))) = {{1}};
            extern constant int number __attribute__((aligned(16)));
            struct __attribute__((packed)) Packed {{ char tag; int numbers[2]; }};
            int f(int i, global Wide *wide, global struct Packed *packed, constant struct {{ int number; }} *loose,
                  constant Unaligned *unaligned) {{ return {expression}; }}"
        );
        let module = module(&source, "");
        let loads: Vec<_> = instructions(&module).map(|it| it.op).filter(|op| matches!(op, Op::Load { .. })).collect();
        assert_eq!(loads, [Op::Load { align }], "{expression}");
    }
}

#[test]
fn only_harmless_operands_lose_their_branches() {
    let blocks = |body: &str| {
        let module = module(&format!("int f(int a, int b, global int *p) {{ return {body}; }}"), "");
        module.functions.values().next().unwrap().blocks.len()
    };
    assert_eq!(blocks("a > 0 && b > 0 || a == b ? a + 1 : b"), 1);
    assert!(["a && *p", "a ? b++ : 0", "a || abs(b)"].iter().all(|body| blocks(body) > 1));
}

#[test]
fn a_private_table_that_never_changes_is_constant_memory() {
    let module = module("int f(int i) { int table[] = {1, 2, 3}; return table[i]; }", "");
    assert!(module.functions.values().all(|function| function.slots.is_empty()));
    assert_eq!(module.globals.values().next().unwrap().bytes, 12);
}

#[test]
fn literals_are_double_only_where_the_program_or_device_has_it() {
    let is_double = |extra: &str, options: &str, extensions: &[&str]| {
        let extensions = extensions.iter().map(|&it| it.into()).collect();
        let source = format!("float f(float x) {{ return x * 0.1; }} {extra}");
        let compiled =
            compile_in("test.cl", source.as_bytes(), options, &Environment { extensions, ..Environment::new(32) });
        instructions(&compiled.unwrap().module).any(|it| it.ty == Type::F64)
    };
    assert!(!is_double("\n#define UNUSED double", "", &[]));
    assert!(!is_double("typedef double2 used;", "", &[]) && is_double("", "", &["cl_khr_fp64"]));
    assert!(!is_double("", "-cl-single-precision-constant", &["cl_khr_fp64"]));
}

#[test]
fn instructions_have_their_positions() {
    let module = module("void f(global int *p) {\n#line 40 \"made.cl\"\n  *p = 1;\n}", "");
    let store = instructions(&module).next().unwrap();
    assert_eq!(module.describe(store.position).unwrap(), "made.cl:40:6");
}
