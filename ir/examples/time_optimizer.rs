//! Times the optimizer on the first kernel of each file of IR text, for any launch and with the QPU's tuning.

use std::error::Error;
use std::time::{Duration, Instant};

use quadrille_ir::opt::{Context, Tuning, optimize, scalarize, specialize, tidy};
use quadrille_ir::{Module, parse};

const REPEATS: usize = 20;

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args().skip(1) {
        let module = parse(&std::fs::read_to_string(&path)?)?;
        let times = (0..REPEATS).map(|_| time(module.clone())).collect::<Result<Vec<_>, _>>()?;
        println!("{path}: {:.3} ms", times.into_iter().min().unwrap_or_default().as_secs_f64() * 1e3);
    }
    Ok(())
}

fn time(mut module: Module) -> Result<Duration, Box<dyn Error>> {
    let (kernel, _) = module.kernels().next().ok_or("the file has no kernel")?;
    let mut context = Context { tuning: Tuning::SIMD, ..Context::new(kernel) };
    let start = Instant::now();
    tidy(&mut module);
    specialize(&mut module, &context);
    scalarize(&mut module);
    optimize(&mut module, &mut context)?;
    Ok(start.elapsed())
}
