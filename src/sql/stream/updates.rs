//! An update is an old row and a new one. Where a consumer replaces rows by their key, Flink leaves the old one out.

use super::Builder;
use super::graph::{Feature, Kind, Operator, OperatorId};

impl Builder {
    pub(super) fn can_drop_old_halves_of_updates(&self, ids: &[OperatorId]) -> bool {
        ids.iter().map(|id| &self.operators[*id]).filter(|operator| operator.changes.updates()).all(|operator| {
            let is_passed_on = || self.can_drop_old_halves_of_updates(&operator.inputs);
            match operator.kind {
                // A row that no longer passes a filter has to be taken back.
                Kind::Calc => operator.rows == self.operators[operator.inputs[0]].rows && is_passed_on(),
                Kind::Join => {
                    let stores = operator.state.iter().flat_map(|state| &state.stores);
                    let replaces_by_key = |(store, input): (&super::graph::Store, &OperatorId)| {
                        !self.operators[*input].changes.updates()
                            || store
                                .features
                                .iter()
                                .any(|feature| matches!(feature, Feature::SingleRowPerKey | Feature::UpsertKey))
                    };
                    stores.zip(&operator.inputs).all(replaces_by_key) && is_passed_on()
                }
                Kind::Unnest | Kind::Expand => is_passed_on(),
                _ => true,
            }
        })
    }

    /// Other operators just do not make them. A source of changes needs one more after it.
    pub(super) fn drop_old_halves_of_updates(&mut self, ids: &mut [OperatorId]) {
        if self.can_drop_old_halves_of_updates(ids) {
            for id in ids {
                *id = self.without_old_halves(*id);
            }
        }
    }

    fn without_old_halves(&mut self, id: OperatorId) -> OperatorId {
        let operator = &self.operators[id];
        match operator.kind {
            _ if !operator.changes.updates() => id,
            Kind::Source => {
                let dropping = self.input(vec![id]);
                let keys = dropping.keys.clone();
                self.emit(
                    Operator { is_keyed: false, keys, ..dropping.feeding(Kind::DropUpdateBefore, operator.span) },
                    (),
                )
            }
            Kind::Calc | Kind::Join | Kind::Unnest | Kind::Expand => {
                let mut inputs = operator.inputs.clone();
                for input in &mut inputs {
                    *input = self.without_old_halves(*input);
                }
                self.emit(Operator { inputs, ..self.operators[id].clone() }, id)
            }
            // A reader that needs the old halves cannot share it.
            _ => self.emit(operator.clone(), id),
        }
    }
}
