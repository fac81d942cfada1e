//! Schemas and values made from random bytes. They share few names, so that they often meet.

use serde_json::{Map, Value, json};

const NAMES: [&str; 6] = ["a", "b", "c", "x_y", "xY", "é"];

pub struct Dice<'a>(pub std::slice::Iter<'a, u8>);

impl Dice<'_> {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next().map_or(0, |byte| usize::from(*byte) % bound)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..=self.below(most)).map(|_| make(self)).collect()
    }

    pub fn root_schema(&mut self) -> Value {
        let mut root = self.object_schema(3);
        root["$defs"] = json!({ "shared": self.object_schema(1) });
        if self.below(4) == 1 {
            root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        }
        root
    }

    fn schema(&mut self, depth: usize) -> Value {
        match if depth == 0 { self.below(6) } else { self.below(16) } {
            0 | 1 => json!({}),
            2 => json!({ "type": self.pick(&["integer", "string", "object", "array", "null"]) }),
            3 => json!({ self.pick(&["minimum", "maxLength", "minProperties", "maxItems"]): 1 }),
            4 => json!({ "enum": self.several(3, |dice| dice.value(1)) }),
            5 => json!({ "$ref": self.pick(&["#/$defs/shared", "#"]) }),
            6 => json!({ "items": self.schema(depth - 1), "uniqueItems": self.below(4) == 1 }),
            7 => json!({ self.pick(&["contains", "unevaluatedItems"]): self.schema(depth - 1) }),
            8 => json!({ "prefixItems": self.several(2, |dice| dice.schema(depth - 1)) }),
            _ => self.object_schema(depth),
        }
    }

    fn object_schema(&mut self, depth: usize) -> Value {
        let inner = |dice: &mut Self| dice.schema(depth.saturating_sub(1));
        let mut schema = Map::new();
        for _ in 0..=self.below(3) {
            let (keyword, value) = match self.below(14) {
                0..=4 => {
                    let members = self.several(3, |dice| (dice.pick(&NAMES), inner(dice)));
                    ("properties", members.into_iter().collect())
                }
                5 => ("required", json!([self.pick(&NAMES)])),
                6 => ("patternProperties", json!({ self.pick(&["^x", "[bc]"]): inner(self) })),
                7 => (self.pick(&["additionalProperties", "unevaluatedProperties"]), false.into()),
                8 => (self.pick(&["additionalProperties", "unevaluatedProperties"]), inner(self)),
                9..=11 => (self.pick(&["anyOf", "oneOf", "allOf"]), self.several(3, inner).into()),
                12 => {
                    schema.insert("if".into(), inner(self));
                    (self.pick(&["then", "else", "not"]), inner(self))
                }
                _ => ("dependentSchemas", json!({ self.pick(&NAMES): inner(self) })),
            };
            schema.insert(keyword.into(), value);
        }
        schema.into()
    }

    pub fn object(&mut self, depth: usize) -> Value {
        self.several(4, |dice| (dice.pick(&NAMES), dice.value(depth))).into_iter().collect()
    }

    fn value(&mut self, depth: usize) -> Value {
        match if depth == 0 { self.below(4) } else { self.below(10) } {
            0 => json!(self.below(3)),
            1 => json!(self.pick(&["", "a", "é,"])),
            2 => json!(self.pick(&[1.0, 0.5])),
            3 => Value::Null,
            4 | 5 => self.several(3, |dice| dice.value(depth - 1)).into(),
            _ => self.object(depth - 1),
        }
    }
}
