//! Each pass alone, on the kernels in `ir/filetests`.

use quadrille_dump::{OPTIMIZER_PASSES, check_files};

use super::harness::Case;
use crate::opt::run_pass;

#[test]
fn each_pass_gives_the_expected_text_and_keeps_the_results() {
    let tested = check_files("filetests", |input, passes| {
        let mut case = Case::of_module(input);
        case.context.facts.local_size = [Some(super::ITEMS as u32), Some(1), Some(1)];
        case.context.tuning.registers = 2;
        let kernel = |case: &Case| case.module.functions[case.context.kernel].compacted().to_string();
        let before = kernel(&case);
        for pass in passes.split(", ") {
            case = case.after(|module, context| run_pass(pass, module, context).unwrap());
        }
        assert_ne!(kernel(&case), before, "{passes} has nothing to do");
        // The signature stays as it was.
        kernel(&case)
            .lines()
            .skip_while(|line| !line.starts_with("block"))
            .collect::<Vec<_>>()
            .join("\n")
            .replace("\n}", "")
    });
    for pass in OPTIMIZER_PASSES {
        assert!(tested.iter().any(|passes| passes.split(", ").next() == Some(pass)), "no file tests {pass}");
    }
}
