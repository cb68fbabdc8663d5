//! Structs, unions and enumerations.

use super::Parser;
use super::attribute::Attributes;
use super::scope::{Binding, Tag};
use crate::builtins::Primitive;
use crate::c::limits::TYPE_SIZE;
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Token, word::*};
use crate::c::types::{Field, Layout, Qualified, Record, RecordId, Ty};

/// A field before it has a place.
struct Member {
    name: Option<Token>,
    ty: Qualified,
    attributes: Attributes,
    at: Location,
}

impl Parser<'_> {
    /// The tag after a keyword, and what it already means for this use.
    fn tag(&mut self) -> Checked<(Option<Token>, Option<Tag>)> {
        if self.is(LBRACE) {
            return Ok((None, None));
        }
        let tag = self.identifier()?;
        let declares = self.is(LBRACE) || self.is(SEMICOLON);
        Ok((Some(tag), if declares { self.tags.get_here(tag.name) } else { self.tags.get(tag.name) }))
    }

    /// What follows `struct` or `union`.
    pub(super) fn record(&mut self, is_union: bool) -> Checked<Ty> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let at = self.peek().at;
        let id = match self.tag()? {
            (_, Some(Tag::Record(id))) if self.check.program.types.records[id].is_union == is_union => id,
            (Some(tag), Some(_)) => return Err(self.error_about(tag, "`{}` is the tag of another kind of type")),
            (tag, _) => {
                let tag = tag.map(|tag| tag.name);
                let id = self.check.program.types.records.push(Record { tag, is_union, ..Record::default() });
                tag.inspect(|&tag| self.tags.bind(tag, Tag::Record(id)));
                id
            }
        };
        if self.eat(LBRACE) {
            let packing = self.packing;
            let mut members = Vec::new();
            while !self.eat(RBRACE) {
                self.nested(|this| this.members(&mut members))?;
            }
            self.attributes(&mut attributes)?;
            if self.check.program.types.records[id].layout.is_some() {
                return Err(self.error(at, format!("`{}` is already defined", self.check.spell(Ty::Record(id)))));
            }
            self.lay_out(id, &members, &attributes, packing)?;
        }
        Ok(Ty::Record(id))
    }

    /// One declaration within a record.
    fn members(&mut self, into: &mut Vec<Member>) -> Checked<()> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        if self.is(RBRACE) || self.eat(SEMICOLON) || self.static_assertion()? {
            return Ok(());
        }
        let at = self.peek().at;
        let specifiers = self.specifiers(attributes)?;
        if self.eat(SEMICOLON) {
            if matches!(specifiers.ty.ty, Ty::Record(id) if self.check.program.types.records[id].tag.is_none())
                && specifiers.alias.is_none()
            {
                into.push(Member { name: None, ty: specifiers.ty, attributes: specifiers.attributes, at });
            }
            return Ok(());
        }
        loop {
            let member = self.declarator(&specifiers)?;
            let problem = match member.name {
                _ if self.is(COLON) => "OpenCL C does not allow bit-fields",
                _ if member.params.is_some() => "member functions are C++, which is not supported",
                _ if member.ty.qualifiers.space.is_some() => "a member cannot have an address space",
                _ if specifiers.storage.is_some() => "a member cannot have a storage class",
                None => return Err(self.expected("a name")),
                Some(_) => "",
            };
            if !problem.is_empty() {
                return Err(self.error(member.at, problem));
            }
            self.refuse_image(member.ty.ty, member.at)?;
            into.push(Member { name: member.name, ty: member.ty, attributes: member.attributes, at: member.at });
            if !self.eat(COMMA) {
                return if self.is(RBRACE) { Ok(()) } else { self.expect(SEMICOLON) };
            }
        }
    }

    fn lay_out(&mut self, id: RecordId, members: &[Member], whole: &Attributes, packing: Option<u16>) -> Checked<()> {
        let Record { tag, alias, is_union, .. } = self.check.program.types.records[id];
        let mut record = Record { tag, alias, is_union, ..Record::default() };
        let (mut end, mut whole_align) = (0u64, whole.align.max(1));
        for (index, &Member { name, ty, ref attributes, at }) in members.iter().enumerate() {
            let is_flexible = index + 1 == members.len() && matches!(ty.ty, Ty::Array(_));
            let types = &self.check.program.types;
            let natural = if whole.is_packed || attributes.is_packed { 1 } else { types.align(ty) };
            let bytes = if is_flexible { types.bytes(ty.ty) } else { self.check.at(at).layout(ty.ty)?.bytes };
            let align = natural.max(attributes.align).min(packing.unwrap_or(u16::MAX));
            let offset = if is_union { 0 } else { end.next_multiple_of(align.into()) };
            end = end.max(offset + u64::from(bytes));
            whole_align = whole_align.max(align);
            self.type_size(end.next_multiple_of(whole_align.into()), at)?;
            let inner = match (name, ty.ty) {
                (None, Ty::Record(inner)) => self.check.program.types.records[inner].by_name.keys().copied().collect(),
                _ => Vec::new(),
            };
            self.count_copies(inner.len(), at)?;
            let name = name.map(|name| name.name);
            if inner.into_iter().chain(name).any(|name| record.by_name.insert(name, index).is_some()) {
                return Err(self.error(at, "there is already a member of this name"));
            }
            record.fields.push(Field { name, ty, offset: offset as u32 });
        }
        record.layout = Some(Layout { bytes: end.next_multiple_of(whole_align.into()) as u32, align: whole_align });
        self.check.program.types.records[id] = record;
        Ok(())
    }

    pub(super) fn type_size(&mut self, bytes: u64, at: Location) -> Checked<()> {
        self.check.report.within(TYPE_SIZE, usize::try_from(bytes).unwrap_or(usize::MAX), at)
    }

    /// What follows `enum`.
    pub(super) fn enumeration(&mut self) -> Checked<Ty> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = match self.tag()? {
            (_, Some(Tag::Enum(ty))) if !self.is(LBRACE) => return Ok(ty),
            (Some(tag), Some(_)) => return Err(self.error_about(tag, "the tag `{}` is already in use")),
            (_, _) if !self.is(LBRACE) => return Ok(Ty::UINT),
            (tag, _) => tag,
        };
        self.advance();
        let (mut next, mut least, mut greatest) = (0i128, 0, 0);
        loop {
            let name = self.identifier()?;
            self.attributes(&mut Attributes::default())?;
            if self.eat(ASSIGN) {
                next = self.nested(Self::integer)?;
            }
            (least, greatest) = (next.min(least), next.max(greatest));
            let ty = if i32::try_from(next).is_ok() { Ty::INT } else { narrowest(next.min(0), next, 32) };
            self.bind(name, Binding::Enumerator(ty, next as u64))?;
            next += 1;
            if !self.eat(COMMA) || self.is(RBRACE) {
                break;
            }
        }
        self.expect(RBRACE)?;
        self.attributes(&mut attributes)?;
        let ty = narrowest(least, greatest, if attributes.is_packed { 8 } else { 32 });
        tag.inspect(|tag| self.tags.bind(tag.name, Tag::Enum(ty)));
        Ok(ty)
    }
}

/// The narrowest integer of at least this many bits that holds a range. It is signed only if it must be.
fn narrowest(least: i128, greatest: i128, fewest_bits: u32) -> Ty {
    let is_signed = least < 0;
    let holds = |primitive: &Primitive| {
        let bits = primitive.scalar().bits(0);
        let is_wide_enough = bits >= fewest_bits && greatest.max(!least) >> (bits - u32::from(is_signed)) == 0;
        is_wide_enough && primitive.is_signed() == is_signed
    };
    Ty::of(Primitive::ALL.into_iter().filter(|it| it.is_integer()).find(holds).unwrap_or(Primitive::Long))
}
