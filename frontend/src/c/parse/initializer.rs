//! Initialisers, with designators and elided braces.

use super::Parser;
use crate::c::limits::{NESTING, PROGRAM_SIZE};
use crate::c::report::Checked;
use crate::c::token::{Kind, word::*};
use crate::c::tree::{ExprId, Initializer};
use crate::c::types::Ty;

/// An aggregate that is being filled, and the part of it that comes next.
#[derive(Clone, Copy)]
struct Level {
    ty: Ty,
    offset: u32,
    index: u32,
}

/// Where the parts go.
struct Target<'a> {
    initializer: &'a mut Initializer,
    /// The end of the furthest part so far. Below it, a new part replaces old ones.
    end: u32,
}

impl Parser<'_> {
    /// Reads the initialiser of a whole object. Returns its type, with the length that an array was left to find.
    pub(super) fn initializer(&mut self, ty: Ty, initializer: &mut Initializer) -> Checked<Ty> {
        let at = self.peek().at;
        let array = self.check.program.types.as_array(ty);
        if array.is_none() {
            self.check.at(at).layout(ty)?;
        }
        let length = self.part(ty, 0, &mut Target { initializer, end: 0 })?;
        match array {
            Some(array) if array.length.is_none() => self.array_of(array.element.into(), Some(length), at),
            _ => Ok(ty),
        }
    }

    /// Initialises one object from braces, a string or an expression. Returns the elements given to an array.
    fn part(&mut self, ty: Ty, offset: u32, target: &mut Target) -> Checked<u32> {
        let at = self.peek().at;
        let is_string = self.is_string_for(ty);
        if (is_string || self.is(LBRACE)) && offset < target.end {
            let zero = self.check.constant(ty, 0);
            self.put(offset, zero, target);
        }
        if is_string {
            return self.string_part(ty, offset, target);
        } else if !self.eat(LBRACE) {
            let expr = self.assignment()?;
            let value = self.check.at(at).coerce(expr, ty)?;
            self.put(offset, value, target);
            return Ok(0);
        }
        let length = self.nested(|this| match ty {
            _ if ty.is_aggregate() && !this.is_string_for(ty) => this.aggregate(ty, offset, target),
            _ if ty.is_vector() || this.is(RBRACE) => {
                let parts = this.comma_list(RBRACE)?;
                let value = if ty.is_vector() {
                    this.check.at(at).vector(ty, &parts, true)?
                } else {
                    this.check.constant(ty, 0)
                };
                this.put(offset, value, target);
                Ok(0)
            }
            _ => this.part(ty, offset, target),
        })?;
        self.eat(COMMA);
        self.expect(RBRACE).map(|()| length)
    }

    fn put(&self, offset: u32, value: ExprId, target: &mut Target) {
        target.initializer.parts.push((offset, value));
        target.end = target.end.max(offset + self.check.program.types.bytes(self.check.ty(value)));
    }

    /// Whether the tokens from here are strings that make up a whole initialiser of this character array.
    fn is_string_for(&self, ty: Ty) -> bool {
        let is_text = |element: Ty| element.is_scalar_integer() && self.check.program.types.bytes(element) == 1;
        self.peek().kind == Kind::String
            && self.peek_ahead(1).name != LBRACKET
            && self.check.program.types.as_array(ty).is_some_and(|array| is_text(array.element))
    }

    fn string_part(&mut self, ty: Ty, offset: u32, target: &mut Target) -> Checked<u32> {
        let at = self.peek().at;
        let text = self.string_bytes()?;
        let room = self.check.program.types.layout(ty).map_or(usize::MAX, |layout| layout.bytes as usize);
        if text.len() > room {
            self.check.report.warning(at, "this string is longer than its array");
        }
        for (offset, &byte) in (offset..).zip(text.iter().take(room)) {
            let value = self.check.constant(Ty::CHAR, byte.into());
            self.put(offset, value, target);
            self.check.report.within(PROGRAM_SIZE, self.check.program.exprs.len(), at)?;
        }
        Ok(text.len() as u32 + 1)
    }

    /// The type and offset of a level's next part, if it has one.
    fn next_part(&self, Level { ty, offset, index }: Level) -> Option<(Ty, u32)> {
        let types = &self.check.program.types;
        if let Ty::Record(id) = ty {
            let field = types.records[id].fields.get(index as usize)?;
            return types.layout(field.ty.ty).map(|_| (field.ty.ty, offset + field.offset));
        }
        let array = types.as_array(ty)?;
        let bytes = array.element_layout.bytes;
        let length = array.length.unwrap_or(i32::MAX as u32 / bytes.max(1));
        (index < length).then(|| (array.element, offset + index * bytes))
    }

    fn step(&self, level: &mut Level) {
        let is_union = matches!(level.ty, Ty::Record(id) if self.check.program.types.records[id].is_union);
        level.index = if is_union { u32::MAX } else { level.index + 1 };
    }

    /// The items between an aggregate's braces. `levels` leads from it down to the part that comes next.
    fn aggregate(&mut self, ty: Ty, offset: u32, target: &mut Target) -> Checked<u32> {
        let mut levels = vec![Level { ty, offset, index: 0 }];
        let mut length = 0;
        while !self.is(RBRACE) {
            let ranges = if self.is(DOT) || self.is(LBRACKET) { self.designation(&mut levels)? } else { Vec::new() };
            let (at, first_part) = (self.peek().at, target.initializer.parts.len());
            if self.item(&mut levels, &mut length, target)?.is_none() {
                self.check.report.warning(at, "this value has no place in the object, and is ignored");
            }
            for &(depth, extra) in &ranges {
                self.repeat(&mut levels[depth..], extra, first_part, target)?;
                length = length.max(levels[0].index + u32::from(levels.len() > 1));
            }
            if !self.eat(COMMA) {
                break;
            }
        }
        Ok(length)
    }

    /// Gives the parts from `first_part` on to further elements of the first level's array, and moves on past them.
    fn repeat(&mut self, levels: &mut [Level], extra: u32, first_part: usize, target: &mut Target) -> Checked<()> {
        let at = self.peek().at;
        let stride = self.check.program.types.as_array(levels[0].ty).map_or(0, |array| array.element_layout.bytes);
        let parts = target.initializer.parts[first_part..].to_vec();
        self.count_copies(parts.len().max(1).saturating_mul(extra as usize), at)?;
        if parts.iter().any(|&(_, value)| !self.check.program.exprs[value].is_harmless) {
            return Err(self.error(at, "the value for a range of elements must be a constant or a simple expression"));
        }
        for element in 1..=extra {
            parts.iter().for_each(|&(offset, value)| self.put(offset + element * stride, value, target));
        }
        levels[0].index += extra;
        levels[1..].iter_mut().for_each(|level| level.offset += extra * stride);
        Ok(())
    }

    /// Reads one item, and descends to the first part that it fits. `None` if the aggregate is full.
    fn item(&mut self, levels: &mut Vec<Level>, length: &mut u32, target: &mut Target) -> Checked<Option<()>> {
        let at = self.peek().at;
        let mut expr = None;
        loop {
            let last = levels.len() - 1;
            let Some((ty, offset)) = self.next_part(levels[last]) else {
                if last == 0 {
                    if self.is(LBRACE) {
                        self.skip_group();
                    } else if expr.is_none() {
                        self.assignment()?;
                    }
                    return Ok(None);
                }
                if levels.pop().is_some_and(|level| level.index == 0) {
                    return Err(self.error(at, "an empty aggregate needs its own braces"));
                }
                self.step(&mut levels[last - 1]);
                continue;
            };
            *length = (levels[0].index + 1).max(*length);
            if expr.is_none() && (self.is(LBRACE) || self.is_string_for(ty) || !ty.is_aggregate()) {
                self.part(ty, offset, target)?;
            } else {
                if expr.is_none() && self.peek().kind != Kind::String {
                    expr = Some(self.assignment()?);
                }
                let fits = |&expr: &_| !ty.is_aggregate() || matches!(ty, Ty::Record(_)) && self.check.ty(expr) == ty;
                let Some(expr) = expr.filter(fits) else {
                    levels.push(Level { ty, offset, index: 0 });
                    self.check.report.within(NESTING, levels.len(), at)?;
                    continue;
                };
                let value = self.check.at(at).coerce(expr, ty)?;
                self.put(offset, value, target);
            }
            self.step(&mut levels[last]);
            return Ok(Some(()));
        }
    }

    /// Reads `.member` and `[index]` up to `=`, and points the levels there. For each `[first ... last]`, returns its
    /// level and how many elements follow the first.
    fn designation(&mut self, levels: &mut Vec<Level>) -> Checked<Vec<(usize, u32)>> {
        let mut ranges = Vec::new();
        let mut level = levels[0];
        levels.clear();
        loop {
            let token = self.advance();
            if token.name == LBRACKET {
                level.index = u32::try_from(self.integer()?).unwrap_or(u32::MAX);
                let last =
                    if self.eat(ELLIPSIS) { u32::try_from(self.integer()?).unwrap_or(u32::MAX) } else { level.index };
                self.expect(RBRACKET)?;
                ranges.extend((last > level.index).then(|| (levels.len(), last - level.index)));
                if !matches!(level.ty, Ty::Array(_))
                    || last < level.index
                    || self.next_part(Level { index: last, ..level }).is_none()
                {
                    return Err(self.error(token.at, format!("`{}` has no such element", self.check.spell(level.ty))));
                }
            } else {
                level = self.designate_member(level, levels)?;
            }
            levels.push(level);
            match self.next_part(level) {
                Some((ty, offset)) if self.is(DOT) || self.is(LBRACKET) => level = Level { ty, offset, index: 0 },
                Some(_) => return self.expect(ASSIGN).map(|()| ranges),
                None => return Err(self.error(token.at, "a flexible array cannot have an initialiser")),
            }
        }
    }

    /// Finds the member that is named next. The anonymous records on the way are added to `levels`.
    fn designate_member(&mut self, mut level: Level, levels: &mut Vec<Level>) -> Checked<Level> {
        let name = self.identifier()?;
        while let Ty::Record(id) = level.ty {
            let record = &self.check.program.types.records[id];
            let Some(&index) = record.by_name.get(&name.name) else { break };
            let field = record.fields[index];
            level.index = index as u32;
            if field.name.is_some() {
                return Ok(level);
            }
            levels.push(level);
            level = Level { ty: field.ty.ty, offset: level.offset + field.offset, index: 0 };
        }
        Err(self.error_about(name, &format!("`{}` has no member `{{}}`", self.check.spell(level.ty))))
    }
}
