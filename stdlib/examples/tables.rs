//! Prints the tables of docs/builtins.md. Arguments choose functions by name; `QUADRILLE_SAMPLES` sets the number of
//! seeded floats for each, and a double gets a sixteenth as many.

#![allow(dead_code, unused_imports, reason = "the tests use more of their modules than this does")]

#[path = "../tests/builtins/math/mod.rs"]
mod math;
#[path = "../tests/builtins/support/mod.rs"]
mod support;

use math::{FUNCTIONS, Function, Trial};
use quadrille_hostrt::Settings;
use support::Number::{self, Double, Float};
use support::{Machine, emulate, samples};

const RELAXED: &str = "-cl-fast-relaxed-math";
const UINT: Number = Number::Integer { bits: 32, signed: false };
const ULONG: Number = Number::Integer { bits: 64, signed: false };

/// An expression, its result type and its operands' types.
const OTHERS: &[(&str, Number, &[Number])] = &[
    ("x / y", UINT, &[UINT; 2]),
    ("x / y", Number::INT, &[Number::INT; 2]),
    ("x % y", UINT, &[UINT; 2]),
    ("x / y", ULONG, &[ULONG; 2]),
    ("mul_hi(x, y)", UINT, &[UINT; 2]),
    ("popcount(x)", UINT, &[UINT]),
    ("convert_float(x)", Float, &[UINT]),
    ("convert_float_rte(x)", Float, &[UINT]),
    ("convert_int_rte(x)", Number::INT, &[Float]),
    ("convert_int_sat(x)", Number::INT, &[Float]),
    ("native_divide(x, y)", Float, &[Float; 2]),
    ("native_exp(x)", Float, &[Float]),
    ("native_log(x)", Float, &[Float]),
    ("native_sin(x)", Float, &[Float]),
    ("native_sqrt(x)", Float, &[Float]),
    ("x + y", Double, &[Double; 2]),
    ("x * y", Double, &[Double; 2]),
];

/// The instructions that 16 work-items issue for `call`, beyond those of a kernel that only loads and stores as much.
fn cost(call: &str, result: Number, types: &[Number], first: f64, options: &str) -> i64 {
    const BATCHES: usize = 1200;
    let operands = types.iter().zip([(first, 1e9), (0.6, 3.0), (0.3, 0.0)]);
    let inputs: Vec<_> = operands
        .map(|(ty, (real, integer))| vec![ty.nearest(if ty.is_float() { real } else { integer }); 16 * BATCHES])
        .collect();
    let instructions = |call: &str| {
        let mut settings = Settings::default();
        (settings.qpu.lanes, settings.qpu.batches) = (Some(16), Some(1));
        let source = Machine::source(types, &[(result, call.into())], 1);
        emulate(&source, options, settings, types, &inputs, result).1.instructions as f64
    };
    let bits = types.iter().zip(["x", "y", "z"]).map(|(ty, name)| format!("as_{}({name})", ty.with_sign(true)));
    let baseline = format!("as_{result}({})", bits.collect::<Vec<_>>().join(" ^ "));
    let exclusive_ors = (types.len() - 1) * result.bytes() / 4;
    ((instructions(call) - instructions(&baseline)) / BATCHES as f64).round() as i64 + exclusive_ors as i64
}

fn print_function(function: &'static Function) {
    let first = if function.value(&[0.7, 3.0, 0.3]).is_nan() { 1.7 } else { 0.7 };
    let cost = |ty, options| cost(function.call, ty, &function.params(ty), first, options);
    let cell = |trial: &Trial, machine, ty| {
        let error = (trial.worst(machine).error * 100.0).ceil() / 100.0;
        format!("{error} ({})", function.bound(machine, ty))
    };
    let floats = Trial::new(function, Float, samples(1 << 15));
    let (qpu, ieee) = (cell(&floats, Machine::QPU, Float), cell(&floats, Machine::IEEE, Float));
    let doubles = function.exists_for(Double).then(|| {
        let trial = Trial::new(function, Double, samples(1 << 15) / 16);
        format!("{} | {}", cell(&trial, Machine::IEEE, Double), cost(Double, ""))
    });
    let (name, doubles) = (function.name(), doubles.unwrap_or("|".into()));
    println!("| `{name}` | {qpu} | {} | {} | {ieee} | {doubles} |", cost(Float, ""), cost(Float, RELAXED));
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let is_chosen =
        |call: &str| names.is_empty() || names.iter().any(|name| Some(name.as_str()) == call.split('(').next());
    println!("| Function | QPU float error | Cost | Relaxed cost | IEEE float error | Double error | Double cost |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    FUNCTIONS.iter().filter(|function| is_chosen(function.call)).for_each(print_function);
    println!("\n| Expression | Operands | Cost |\n|---|---|--:|");
    for &(call, result, types) in OTHERS.iter().filter(|other| is_chosen(other.0)) {
        println!("| `{call}` | `{}` | {} |", types[0], cost(call, result, types, 0.7, ""));
    }
}
