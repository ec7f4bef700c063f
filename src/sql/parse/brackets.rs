//! The pairs of brackets in a statement. sqlparser's tree keeps none, and an expression's span should have its own.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::span_of;
use crate::base::source::Span;

/// In the order in which they open.
pub struct Brackets(Vec<Pair>);

struct Pair {
    span: Span,
    /// The end of the token before it.
    follows: usize,
    /// The position of the pair that holds it.
    parent: Option<usize>,
}

impl Brackets {
    pub fn of(tokens: &[TokenWithSpan]) -> Self {
        let mut pairs: Vec<Pair> = Vec::new();
        let (mut open, mut follows) = (None, 0);
        for token in tokens {
            let span = span_of(token);
            match (&token.token, open) {
                (Token::LParen | Token::LBracket, parent) => {
                    open = Some(pairs.len());
                    pairs.push(Pair { span, follows, parent });
                }
                (Token::RParen | Token::RBracket, Some(position)) => {
                    pairs[position].span.end = span.end;
                    open = pairs[position].parent;
                }
                _ => {}
            }
            follows = span.end;
        }
        Self(pairs)
    }

    /// `span` with the other half of each pair that it has one half of.
    pub fn balanced(&self, span: Span) -> Span {
        let is_cut = |pair: &Span| pair.start >= span.start || pair.end <= span.end;
        let cut = [span.start, span.end].into_iter().flat_map(|offset| self.holding(offset).take_while(is_cut));
        cut.fold(span, Span::to)
    }

    /// `span` with the innermost pair that holds all of it.
    pub fn around(&self, span: Span) -> Span {
        let span = self.balanced(span);
        self.holding(span.start).next().unwrap_or(span)
    }

    /// `name` with the pair that comes right after it, if one does.
    pub fn with_arguments(&self, name: Span) -> Span {
        match self.0.binary_search_by_key(&name.end, |pair| pair.follows) {
            Ok(position) => name.to(self.0[position].span),
            Err(_) => name,
        }
    }

    /// The innermost first.
    fn holding(&self, offset: usize) -> impl Iterator<Item = Span> {
        let last_opened = self.0.partition_point(|pair| pair.span.start < offset).checked_sub(1);
        let outwards = std::iter::successors(last_opened, |position| self.0[*position].parent);
        outwards.map(|position| self.0[position].span).filter(move |pair| offset < pair.end)
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::ast::{Body, Item};
    use crate::sql::parse::parse;

    #[test]
    fn the_span_of_an_expression_has_its_brackets() {
        for written in [
            "(a + b) * c",
            "c * ((a + b))",
            "(a) + (b)",
            "UPPER(LOWER(a))",
            "NOW()",
            "COUNT(*)",
            "CAST(a AS DECIMAL(4, 2))",
            "a IN (1, 2)",
            "a[1]",
            "ARRAY[(1), 2]",
            "(a, b)",
            "((SELECT MAX(a) FROM t) + 1)",
            "'é(' || (a || ')')",
        ] {
            let sql = format!("INSERT INTO s (SELECT {written} AS x FROM t)");
            let syntax = parse(&sql);
            let Body::Query(query) = &syntax.inserts[0].query.body else { panic!("{sql}") };
            let Body::Select(select) = &query.body else { panic!("{sql}") };
            let Item::Expr { expr, .. } = &select.items[0] else { panic!("{sql}") };
            assert_eq!(&sql[expr.span.range()], written);
        }
    }
}
