//! Small kernels in text, and what becomes of them.

use super::{ITEMS, assert_scalarized, launch};
use crate::opt::{Context, Tuning, optimize, scalarize, specialize, tidy};
use crate::{ArgFact, FuncId, LaunchFacts, Module, parse, verify};

pub const BUFFER_BYTES: u32 = 4096;
/// The value of `n`, which the compiler is not told.
const SCALAR: u32 = 11;

/// A kernel of the buffers `out` and `in`, which are distinct, and the integer `n`. `id` is its global id.
pub struct Case {
    pub module: Module,
    pub context: Context,
}

impl Case {
    /// `text` has the kernel's instructions, one a line or between semicolons. Lines that declare slots go ahead of
    /// them, and whatever follows `---` goes ahead of the kernel.
    pub fn new(text: &str) -> Self {
        let (body, items) = text.split_once("---").unwrap_or((text, ""));
        let (slots, body): (Vec<_>, Vec<_>) = body.split([';', '\n']).partition(|line| line.contains("= bytes"));
        let source = format!(
            "pointers 32\n{}\nfunction @k(ptr.global, ptr.global, i32): void {{\nkernel\n\
             param \"out\" \"t\" buffer\nparam \"in\" \"t\" buffer\nparam \"n\" \"t\" value\n{}\n\
             entry(out: ptr.global, in: ptr.global, n: i32):\nid: i32 = globalid.0\n{}\nreturn\n}}\n",
            items.replace(';', "\n"),
            slots.join("\n"),
            body.join("\n"),
        );
        Self::of_module(&source)
    }

    /// The kernel is the last function.
    pub fn of_module(source: &str) -> Self {
        let module = parse(source).unwrap_or_else(|error| panic!("{error}\n{source}"));
        verify(&module).unwrap_or_else(|error| panic!("{error}\n{module}"));
        let memory = ArgFact::Memory { bytes: Some(BUFFER_BYTES.into()), distinct: true };
        let args = vec![memory.clone(), memory, ArgFact::Unknown];
        let facts = LaunchFacts {
            global_size: [Some(ITEMS), Some(1), Some(1)],
            offset: [Some(0); 3],
            args,
            ..LaunchFacts::default()
        };
        let kernel = FuncId::from_u32(module.functions.len() as u32 - 1);
        Self { module, context: Context { facts, tuning: eager(), ..Context::new(kernel) } }
    }

    pub fn run(&self) -> [Vec<u8>; 2] {
        verify(&self.module).unwrap_or_else(|error| panic!("{error}\n{}", self.module));
        let inputs = [3, 5].map(|step| (0..BUFFER_BYTES).map(|index| (index * step % 61) as u8).collect());

        launch(&self.module, self.context.kernel, &self.context.facts, &inputs, false, SCALAR).unwrap()
    }

    /// Applies a step, which must not change what the kernel computes.
    pub fn after(mut self, step: impl FnOnce(&mut Module, &mut Context)) -> Self {
        let expected = self.run();
        step(&mut self.module, &mut self.context);
        assert!(self.run() == expected, "the result changed\n{}", self.module);
        self
    }

    pub fn optimized(self) -> Self {
        self.after(|module, context| {
            tidy(module);
            specialize(module, context);
            scalarize(module);
            optimize(module, context).unwrap();
            assert_scalarized(module);
        })
    }

    /// Checks how often each piece of text occurs in the module.
    #[track_caller]
    pub fn has(self, counts: &[(&str, usize)]) -> Self {
        let text = self.module.to_string();
        for &(piece, count) in counts {
            assert_eq!(text.matches(piece).count(), count, "the number of '{piece}' in\n{text}");
        }
        self
    }
}

/// A loop that tests at the top, with `i` going from `first` by `step` while it is below `bound`.
pub fn counted(i: &str, [first, bound, step]: [&str; 3], body: &str) -> String {
    format!(
        "jump {i}_head({first}); {i}_head({i}: i32):; {i}_test: bool = slt {i}, {bound}; branch {i}_test, {i}_body, {i}_end
         {i}_body:; {body}; {i}_next: i32 = add {i}, {step}; jump {i}_head({i}_next); {i}_end:;"
    )
}

/// Defines `name` as the address of a word.
pub fn word(name: &str, space: &str, base: &str, index: &str) -> String {
    format!("{name}_offset: i32 = mul {index}, i32 4; {name}: ptr.{space} = ptradd {base}, {name}_offset;")
}

/// Turns on the passes that the default leaves out, with limits that small tests reach.
pub fn eager() -> Tuning {
    Tuning {
        inline_size: 40,
        inline_growth: 160,
        speculation: 14,
        full_unroll: 160,
        partial_unroll: 112,
        unroll_factor: 16,
        select_chain: 64,
        merged_load_bytes: 64,
        merged_store_bytes: 64,
        rounding: 3,
        registers: 40,
        merges_unaligned: true,
        narrows: true,
        reduces_strength: true,
        forwards_local_arrays: true,
        guards_stores: true,
        ..Tuning::default()
    }
}
