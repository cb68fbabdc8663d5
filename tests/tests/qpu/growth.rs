//! The optimized IR stays in proportion to the source. `fuzz/limits.py` measures time and memory.

use quadrille_ir::Function;

/// A loop round a switch, each of whose cases adds to its own variable.
fn optimized_switch(cases: usize) -> Function {
    let each = |text: &str| (0..cases).map(|case| text.replace('#', &case.to_string())).collect::<String>();
    let source = format!(
        "kernel void k(global uint *out, global const uint *in) {{ uint id = get_global_id(0), sum = 0; {}
         for (uint i = 0; i < in[0]; i++) switch (in[i + id]) {{ {} }} {} out[id] = sum; }}",
        each("uint v# = 0;"),
        each("case #: v# += in[i]; break;"),
        each("sum = sum * 3 + v#;"),
    );
    let prepared = super::prepared(&source);
    prepared.module.functions[prepared.kernel].clone()
}

#[test]
fn variables_stay_in_memory_only_where_ssa_form_would_be_quadratic() {
    assert!(optimized_switch(40).slots.is_empty());
    let large = optimized_switch(300);
    let arguments: usize = large.blocks.values().flat_map(|it| it.terminator.edges()).map(|it| it.args.len()).sum();
    assert!(arguments < 10 * 300, "{arguments} arguments");
}
