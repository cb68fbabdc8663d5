//! A launch whose groups differ in size, as several launches in one command.

use quadrille_backend::pipeline::{guarded, pieces};
use quadrille_ir::NdRange;

use super::launch::Launch;
use super::{Arg, Kernel};
use crate::queue::Job;
use crate::{Outcome, Result};

pub(super) struct Pieces(Vec<Launch>);

impl Kernel {
    pub(super) fn prepare_pieces(&self, whole: &NdRange, args: &[Arg]) -> Result<Pieces> {
        let kernel = self.piecewise()?;
        let (added, size_bytes) = (kernel.params().len() - args.len(), self.0.module.pointer_bits as usize / 8);
        let prepare = |piece: pieces::Piece| {
            let sizes = piece.args[..added].iter().map(|size| Arg::Bytes(size.to_le_bytes()[..size_bytes].into()));
            kernel.prepare(piece.range, &sizes.chain(args.iter().cloned()).collect::<Vec<_>>())
        };
        pieces::split(whole).map(prepare).collect::<Result<_>>().map(Pieces)
    }

    fn piecewise(&self) -> Result<&Self> {
        if let Some(kernel) = self.0.piecewise.get() {
            return Ok(kernel);
        }
        let kernel = guarded(|| {
            let mut module = self.0.module.clone();
            pieces::adapt(&mut module);
            Self::new(&self.0.context, &module, self.0.id, None, self.0.heritage.clone())
        })?;
        Ok(self.0.piecewise.get_or_init(|| kernel))
    }
}

impl Job for Pieces {
    /// Each piece has statistics of its own. Those of the command are the first's, which has the full groups.
    fn run(&mut self) -> Result<Outcome> {
        let mut outcomes = self.0.iter_mut().map(|launch| {
            let result = launch.run();
            launch.conclude(&result);
            result
        });
        let first = outcomes.next().transpose()?.unwrap_or_default();
        outcomes.try_fold(first, |sum, outcome| {
            Ok(Outcome { duration: sum.duration.zip(outcome?.duration).map(|(sum, own)| sum + own), ..sum })
        })
    }
}
