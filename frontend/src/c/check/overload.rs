//! Chooses among overloads as clang does: the best fits every argument at least as well as any other.

use std::cell::Cell;
use std::rc::Rc;

use quadrille_ir::{Inlining, Space};
use smallvec::SmallVec;

use super::Checker;
use super::convert::promoted;
use crate::builtins::{Overload, Primitive};
use crate::c::report::Reported;
use crate::c::token::Name;
use crate::c::tree::{ExprId, Function, FunctionId};
use crate::c::types::Ty;

/// An overload from the library.
pub struct Candidate {
    overload: Overload,
    params: SmallVec<[Ty; 4]>,
    /// Set by the first call.
    declared: Cell<Option<FunctionId>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    AddsQualifier,
    Promotes,
    Converts,
    Widens,
    DropsQualifier,
    ChangesSign,
    ChangesPointee,
}

#[derive(Clone, Copy)]
enum Choice {
    Own(FunctionId),
    /// With the width that an elementwise function is mapped over.
    Library(usize, u8),
}

type Fits = SmallVec<[Fit; 8]>;

impl Checker<'_> {
    pub(super) fn library_candidates(&mut self, name: Name) -> Rc<[Candidate]> {
        if let Some(candidates) = self.candidates.get(&name) {
            return candidates.clone();
        }
        let overloads = self.builtins.overloads(&self.names.text(name)).into_iter();
        let types = &mut self.program.types;
        let candidates: Rc<[_]> = overloads
            .map(|overload| {
                let params = overload.params.iter().map(|&param| types.of_builtin(param)).collect();
                Candidate { overload, params, declared: Cell::new(None) }
            })
            .collect();
        self.candidates.insert(name, candidates.clone());
        candidates
    }

    fn fit(&self, value: ExprId, to: Ty) -> Option<Fit> {
        let (from, types) = (self.ty(value), &self.program.types);
        Some(match (from, to) {
            _ if from == to => Fit::Exact,
            (Ty::Basic(_, 2..), _) => return None,
            (Ty::Basic(_, 1), Ty::Basic(_, width)) if from.is_number() && to.is_number() => match from.primitive() {
                _ if width > 1 => Fit::Widens,
                Primitive::Float if to.primitive() == Primitive::Double => Fit::Promotes,
                Primitive::Half if to.primitive() == Primitive::Float => Fit::Promotes,
                _ if promoted(from) == to => Fit::Promotes,
                _ => Fit::Converts,
            },
            (_, Ty::Pointer(_) | Ty::Basic(Primitive::Event, _)) if self.is_null(value) => Fit::Converts,
            (_, Ty::Basic(Primitive::Sampler, _)) if from.is_scalar_integer() => Fit::Converts,
            (Ty::Pointer(_), Ty::BOOL) => Fit::Converts,
            _ => match (types.pointee(from)?, types.pointee(to)?) {
                (from, _) if from.qualifiers.space() == Space::Constant && self.is_generic(to) => return None,
                (from, to)
                    if from.qualifiers.named_space() != to.qualifiers.named_space() && !to.qualifiers.is_generic =>
                {
                    return None;
                }
                (from, to) if from.ty == to.ty && to.qualifiers.includes(from.qualifiers) => {
                    if from.qualifiers.is_generic == to.qualifiers.is_generic {
                        Fit::AddsQualifier
                    } else {
                        Fit::Promotes
                    }
                }
                (from, to) if from.ty == to.ty => Fit::DropsQualifier,
                (from, to) if from.ty == Ty::VOID || to.ty == Ty::VOID => Fit::Converts,
                (from, to) if self.differ_in_sign(from.ty, to.ty) => Fit::ChangesSign,
                _ => Fit::ChangesPointee,
            },
        })
    }

    fn fits(&self, values: &[ExprId], params: &[Ty], map_width: u8) -> Option<Fits> {
        if params.len() != values.len() {
            return None;
        }
        let mut fits = Fits::new();
        for (&value, &param) in values.iter().zip(params) {
            fits.push(self.fit(value, if map_width > 1 { param.with_width(map_width) } else { param })?);
        }
        Some(fits)
    }

    /// The function to call with these values, and the width to map it over. Among equals, the program's own comes
    /// before the library's, and one that is written out comes before a mapped one.
    pub(super) fn best_overload(&mut self, name: Name, values: &[ExprId]) -> Result<(FunctionId, u8), &'static str> {
        let library = self.library_candidates(name);
        let width = values.iter().map(|&value| self.ty(value).width()).max().unwrap_or(1);
        let own = self.functions.get(&name).map_or(&[][..], |functions| functions);
        // Without the extension, `sqrt(2)` has no overload in `double` to hesitate over.
        let offers_double = self.has_double || values.iter().any(|&value| self.involves_double(self.ty(value)));
        // Nor one in `half`, unless that is all there is.
        let takes_half = |it: &Candidate| it.params.iter().any(|param| param.primitive() == Primitive::Half);
        let offers_half = values.iter().any(|&value| self.is_half(value)) || library.iter().all(takes_half);
        let offered = library.iter().enumerate().filter(|(_, candidate)| {
            (offers_double || candidate.overload.params.iter().all(|it| it.primitive != Primitive::Double))
                && (offers_half || !takes_half(candidate))
        });
        let mapped = offered.clone().filter(|(_, candidate)| width > 1 && candidate.overload.elementwise);
        let choices = (own.iter().map(|&id| (Choice::Own(id), &self.program.functions[id].params[..], 1)))
            .chain(offered.map(|(index, it)| (Choice::Library(index, 1), &it.params[..], 1)))
            .chain(mapped.map(|(index, it)| (Choice::Library(index, width), &it.params[..], width)));
        let mut viable: Vec<(Choice, Fits)> = Vec::new();
        for (choice, params, map_width) in choices {
            let Some(fits) = self.fits(values, params, map_width) else { continue };
            if fits.iter().all(|&fit| fit == Fit::Exact) {
                return Ok(self.choose(name, &library, choice));
            }
            viable.push((choice, fits));
        }
        // A candidate that needs a dubious pointer conversion loses to any that does not.
        for dubious in [Fit::ChangesPointee, Fit::ChangesSign, Fit::DropsQualifier] {
            let is_sound = |(_, fits): &(Choice, Fits)| fits.iter().all(|&fit| fit < dubious);
            if viable.iter().any(is_sound) {
                viable.retain(is_sound);
            }
        }
        let best = viable.iter().min_by_key(|(_, fits)| fits.iter().map(|&fit| fit as usize).sum::<usize>());
        let (choice, best) = best.ok_or("has no overload for")?;
        let ties = viable.iter().filter(|(other, fits)| fits == best && same_origin(*other, *choice)).count();
        if ties == 1 && viable.iter().all(|(_, fits)| best.iter().zip(fits).all(|(a, b)| a <= b)) {
            return Ok(self.choose(name, &library, *choice));
        }
        Err("is ambiguous for")
    }

    pub(super) fn unresolved(&mut self, name: Name, values: &[ExprId], problem: &str) -> Reported {
        let types: Vec<_> = values.iter().map(|&value| self.spell(self.ty(value))).collect();
        self.error(format!("`{}` {problem} the arguments `({})`", self.names.text(name), types.join(", ")))
    }

    /// Whether any overload from the library has a pointer to this space as the parameter with this index.
    pub(super) fn library_takes(&mut self, name: Name, index: usize, space: Space) -> bool {
        let pointer = |candidate: &Candidate| candidate.overload.params.get(index)?.pointer;
        self.library_candidates(name).iter().filter_map(pointer).any(|pointer| pointer.space == space)
    }

    fn choose(&mut self, name: Name, library: &[Candidate], choice: Choice) -> (FunctionId, u8) {
        let (Candidate { overload, params, declared }, map_width) = match choice {
            Choice::Own(id) => return (id, 1),
            Choice::Library(index, map_width) => (&library[index], map_width),
        };
        let id = declared.get().unwrap_or_else(|| {
            self.program.functions.push(Function {
                name,
                symbol: overload.symbol(&self.names.text(name)),
                params: params.clone(),
                result: self.program.types.of_builtin(overload.result),
                at: self.at,
                is_static: false,
                is_exported: true,
                is_weak: false,
                is_overloadable: true,
                has_prototype: true,
                inlining: Inlining::Auto,
                kernel: None,
                definition: None,
            })
        });
        declared.set(Some(id));
        (id, map_width)
    }
}

fn same_origin(a: Choice, b: Choice) -> bool {
    match (a, b) {
        (Choice::Own(_), Choice::Own(_)) => true,
        (Choice::Library(_, a), Choice::Library(_, b)) => a == b,
        _ => false,
    }
}
