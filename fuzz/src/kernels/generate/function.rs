//! Helper functions. Each is written where it is first called, and is passed every array.

use super::super::tree::Node;
use super::super::types::Type;
use super::expression::Wanted;
use super::memory::{Sharing, Storage};
use super::{Generator, Place, Scope};

const MOST_FUNCTIONS: usize = 4;
/// What a function that may be called from anywhere assumes of the loops around the call.
const TRIPS_AROUND_CALL: usize = 20;

#[derive(Clone)]
pub struct Signature {
    name: String,
    result: Type,
    parameters: Vec<Type>,
}

impl Generator {
    /// `prepare` restricts the function's scope, and returns any further parameters.
    fn function(&mut self, result: Type, prepare: &dyn Fn(&mut Self) -> String) -> Option<Signature> {
        if self.functions.len() >= MOST_FUNCTIONS || self.scope.call_depth >= 2 {
            return None;
        }
        let name = self.name("function");
        let parameters: Vec<_> = (0..self.rng.u32(1..4)).map(|_| self.any_type()).collect();
        let attribute = self.pick(&["", "__attribute__((noinline)) ", "__attribute__((noinline)) "]);
        let definition = self.nested(|generator| {
            let Scope { sharing, trips, call_depth, is_converged, .. } = generator.scope.clone();
            let places = generator.parameter_places();
            generator.scope =
                Scope { places, sharing, trips, is_converged, call_depth: call_depth + 1, ..Scope::default() };
            let mut list = generator.array_parameters(false) + "int n, uint m";
            for (index, &ty) in parameters.iter().enumerate() {
                list += &format!(", {ty} x{index}");
                generator.scope.places.push(Place::variable(format!("x{index}"), ty));
            }
            list += &prepare(generator);
            generator.scope.returns = (!generator.scope.is_converged).then_some(Some(result));
            generator.statements_left += 2;
            let body = vec![generator.block(), generator.tamed_value(result)];
            Node::statement(format!("{attribute}{result} {name}({list}) {{\n$return $;\n}}"), body)
        });
        self.functions.push(definition);
        Some(Signature { name, result, parameters })
    }

    fn call_of(&mut self, signature: &Signature, depth: u32, rest: Vec<Node>) -> Node {
        let arrays = self.arrays.iter().filter(|array| array.storage != Storage::Table);
        let arrays: String = arrays.map(|array| format!("{}, ", array.name)).collect();
        let argument = |&ty: &Type| Node::fixed(ty.tamed("$"), vec![self.expression(ty, depth)]);
        let arguments = signature.parameters.iter().map(argument).chain(rest).collect();
        Node::fixed(format!("{}({arrays}n, m, $)", signature.name), vec![Node::list(", ", arguments)])
    }

    pub fn pure_call(&mut self, (ty, depth): Wanted) -> Option<Node> {
        if self.scope.wants_uniform || self.scope.trips > TRIPS_AROUND_CALL {
            return None;
        }
        let known = self.pure_functions.iter().find(|signature| signature.result == ty).cloned();
        let signature = known.or_else(|| {
            let signature = self.function(ty, &|generator| {
                (generator.scope.is_converged, generator.scope.trips) = (false, TRIPS_AROUND_CALL);
                generator.scope.sharing[1..].fill(Sharing::Closed);
                String::new()
            })?;
            self.pure_functions.push(signature.clone());
            Some(signature)
        })?;
        Some(Node::value(ty, "$", vec![self.call_of(&signature, depth, Vec::new())]))
    }

    /// Calls a function that may do all that its caller may, and is given a pointer and perhaps a struct.
    pub fn call(&mut self, (): ()) -> Option<Node> {
        let (target, result, record) = (self.addressable(None)?, self.any_type(), self.any_record());
        let by_pointer = self.rng.bool();
        let signature = self.function(result, &|generator| {
            generator.scope.is_converged &= generator.launch.cooperates;
            generator.scope.places.push(Place::variable("(*y)", target.ty));
            record.iter().for_each(|_| generator.add_record(if by_pointer { "(*z)" } else { "z" }.into(), Vec::new()));
            let last = record.as_ref().map_or("", |_| if by_pointer { ", S *z" } else { ", S z" });
            format!(", {} *y{last}", target.ty)
        })?;
        let mut rest = vec![Node::fixed("&$", vec![self.indexed(&target)])];
        rest.extend(record.map(|record| Node::fixed(if by_pointer { "&$" } else { "$" }, vec![record])));
        let calls = (0..self.rng.u32(1..3)).map(|_| {
            let (name, call) = (self.name("v"), self.call_of(&signature, 1, rest.clone()));
            self.scope.places.push(Place::variable(&name, result));
            Node::statement(format!("{result} {name} = $;"), vec![call])
        });
        Some(Node::block(calls.collect()))
    }
}
