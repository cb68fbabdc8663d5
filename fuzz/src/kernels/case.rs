//! A kernel with its launch.

use std::fmt;

use quadrille_hostrt::{Arg, Buffer, Context, Floats, Geometry, Image, ImageLayout, Program, Queue, Result};
use quadrille_ir::{ArgFact, LaunchFacts};

use super::tree::Node;

#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(Vec<u8>),
    /// The buffer of the argument before.
    Alias,
    Image(ImageLayout, Vec<u8>),
    Local(usize),
    Word(u32),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub(super) tree: Node,
    pub options: &'static str,
    pub global: Vec<usize>,
    /// Without it, the kernel does not ask about groups.
    pub local: Option<Vec<usize>>,
    pub offset: Vec<usize>,
    pub arguments: Vec<Argument>,
    /// For the QPU.
    pub floats: Floats,
}

impl Case {
    pub const KERNEL: &str = "k";

    pub fn source(&self) -> String {
        self.tree.indented()
    }

    /// What the buffers hold afterwards.
    pub(super) fn run(&self, context: &Context, program: &Program) -> Result<Vec<Vec<u8>>> {
        let (mut args, mut buffers) = (Vec::<Arg>::new(), Vec::new());
        for argument in &self.arguments {
            args.push(match argument {
                Argument::Buffer(bytes) => {
                    buffers.push(Buffer::from_slice(context, bytes)?);
                    Arg::from(&buffers[buffers.len() - 1])
                }
                Argument::Image(layout, bytes) => {
                    let image = Image::from_slice(context, *layout, bytes)?;
                    buffers.push(image.buffer().clone());
                    Arg::from(&image)
                }
                Argument::Alias => args[args.len() - 1].clone(),
                &Argument::Local(bytes) => Arg::Local(bytes),
                &Argument::Word(word) => word.into(),
            });
        }
        let geometry = Geometry { global: &self.global, local: self.local.as_deref(), offset: Some(&self.offset) };
        Queue::new(context)?.run(program.kernel(Self::KERNEL)?.launch(&geometry, &args)?, &[])?;
        buffers.iter().map(Buffer::to_vec).collect()
    }

    /// A launch of the first group alone, with another value for the last argument.
    pub(super) fn smaller(&self, word: u32) -> Self {
        let mut case = self.clone();
        case.global = self.local.clone().unwrap_or_else(|| vec![1; self.global.len()]);
        case.arguments.last_mut().into_iter().for_each(|last| *last = Argument::Word(word));
        case
    }

    /// The facts of the launch, of which each is kept if `keep` says so.
    pub(super) fn facts(&self, keep: &mut dyn FnMut() -> bool) -> LaunchFacts {
        let padded =
            |sizes: &[usize], unused| [0, 1, 2].map(|axis| sizes.get(axis).map_or(unused, |&size| size as u64));
        let fact = |(index, argument): (usize, &Argument)| match argument {
            _ if !keep() => ArgFact::Unknown,
            Argument::Buffer(bytes) => {
                let distinct = !matches!(self.arguments.get(index + 1), Some(Argument::Alias));
                ArgFact::Memory { bytes: Some(bytes.len() as u64), distinct }
            }
            Argument::Image(..) => ArgFact::Unknown,
            Argument::Alias => ArgFact::Memory { bytes: None, distinct: false },
            &Argument::Local(bytes) => ArgFact::Memory { bytes: Some(bytes as u64), distinct: true },
            &Argument::Word(word) => ArgFact::Value(word.into()),
        };
        let args = self.arguments.iter().enumerate().map(fact).collect();
        let local = self.local.as_ref().filter(|_| keep());
        LaunchFacts {
            dimensions: Some(self.global.len() as u32),
            global_size: padded(&self.global, 1).map(|size| keep().then_some(size)),
            local_size: local.map_or([None; 3], |local| padded(local, 1).map(|size| Some(size as u32))),
            offset: padded(&self.offset, 0).map(|offset| keep().then_some(offset)),
            args,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |argument: &Argument| match argument {
            Argument::Buffer(bytes) => format!("{} bytes", bytes.len()),
            Argument::Image(layout, _) => format!("{layout:?}"),
            Argument::Alias => "the same buffer".into(),
            Argument::Local(bytes) => format!("{bytes} local bytes"),
            Argument::Word(word) => word.to_string(),
        };
        writeln!(f, "// global {:?}, local {:?}, offset {:?}", self.global, self.local, self.offset)?;
        writeln!(f, "// arguments: {}", self.arguments.iter().map(describe).collect::<Vec<_>>().join(", "))?;
        writeln!(f, "// floats: {:?} {}", self.floats, self.options)?;
        f.write_str(&self.source())
    }
}
