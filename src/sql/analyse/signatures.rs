//! Flink's built-in functions: what they take and what they give.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::sql::types::Kind;

pub struct Signature {
    /// A word per argument, of the letters that [`Kind::is_of`] knows. `?` makes it optional and `*` repeats it.
    pub takes: &'static str,
    pub gives: Gives,
    pub nulls: Nulls,
}

#[derive(Clone)]
pub enum Gives {
    Fixed(Kind),
    First,
    /// A VARCHAR as long as the first argument.
    Varying,
    /// Worked out from the arguments, by the function's name.
    Derived,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    IfAnyArgument,
    Always,
    Never,
}

type Row = (&'static str, &'static str, Gives, Nulls);

fn scalar_functions() -> Vec<Row> {
    use Gives::{Derived, First, Fixed, Varying};
    use Nulls::{Always, IfAnyArgument as Any, Never};
    let [string, int, bigint, double, boolean, unknown] =
        [Kind::STRING, Kind::Int, Kind::BigInt, Kind::Double, Kind::Boolean, Kind::Unknown]
            .map(|kind| move || Fixed(kind.clone()));
    vec![
        ("UPPER LOWER INITCAP", "S", First, Any),
        ("TRIM", "S S?", Derived, Any),
        ("LTRIM RTRIM", "S S?", Varying, Any),
        ("CHAR_LENGTH CHARACTER_LENGTH ASCII", "S", int(), Any),
        ("REVERSE", "S", string(), Always),
        ("CHR", "Z", string(), Always),
        ("CONCAT CONCAT_WS", "S S*", string(), Any),
        ("SUBSTRING SUBSTR", "S Z Z?", Varying, Always),
        ("LEFT RIGHT", "S Z", Varying, Always),
        ("LPAD RPAD", "S Z S", string(), Any),
        ("REPEAT", "S Z", string(), Any),
        ("REPLACE REGEXP_REPLACE", "S S S", string(), Any),
        ("POSITION", "SY SY Z?", int(), Any),
        ("LOCATE", "S S Z?", int(), Any),
        ("INSTR", "S S Z? Z?", int(), Any),
        ("OVERLAY", "SY SY Z Z?", string(), Any),
        ("REGEXP", "S S", boolean(), Any),
        ("REGEXP_EXTRACT", "S S Z?", string(), Always),
        ("PARSE_URL", "S S S?", string(), Always),
        ("SPLIT_INDEX", "S SZ Z", string(), Always),
        ("SPLIT", "S S", Fixed(Kind::Array(Kind::STRING.nullable().into())), Any),
        (
            "STR_TO_MAP",
            "S S? S?",
            Fixed(Kind::Map(Kind::STRING.nullable().into(), Kind::STRING.nullable().into())),
            Always,
        ),
        ("MD5", "SY", Fixed(Kind::Char(32)), Any),
        ("SHA1", "SY", Fixed(Kind::Char(40)), Any),
        ("SHA224", "SY", Fixed(Kind::Char(56)), Any),
        ("SHA256", "SY", Fixed(Kind::Char(64)), Any),
        ("SHA384", "SY", Fixed(Kind::Char(96)), Any),
        ("SHA512", "SY", Fixed(Kind::Char(128)), Any),
        ("SHA2", "SY N", Fixed(Kind::VarChar(128)), Any),
        ("TO_BASE64 FROM_BASE64", "SY", string(), Any),
        ("HEX", "SZ", string(), Any),
        ("BIN", "Z", string(), Any),
        ("ENCODE", "S S", Fixed(Kind::Binary(1)), Always),
        ("DECODE", "Y S", string(), Always),
        ("IS_DIGIT IS_ALPHA IS_DECIMAL", "SN", boolean(), Never),
        ("HASH_CODE", "X", int(), Any),
        ("UUID", "", Fixed(Kind::Char(36)), Never),
        ("TYPEOF", "X B?", string(), Always),
        ("ABS SIGN", "NV", First, Any),
        ("FLOOR CEIL CEILING", "NDTMLV", Derived, Any),
        ("ROUND TRUNCATE", "N I?", Derived, Any),
        ("MOD", "N N", Derived, Any),
        ("POWER ATAN2", "N N", double(), Any),
        ("LOG", "N N?", double(), Any),
        ("SQRT LN LOG2 LOG10 EXP SIN COS TAN COT ASIN ACOS ATAN SINH COSH TANH DEGREES RADIANS", "N", double(), Any),
        ("PI E", "", double(), Never),
        ("RAND", "Z?", double(), Any),
        ("RAND_INTEGER", "Z Z?", int(), Any),
        ("NOW CURRENT_TIMESTAMP CURRENT_ROW_TIMESTAMP PROCTIME", "", Fixed(Kind::TimestampLtz(3)), Never),
        ("LOCALTIMESTAMP", "", Fixed(Kind::Timestamp(3)), Never),
        ("CURRENT_DATE", "", Fixed(Kind::Date), Never),
        ("CURRENT_TIME LOCALTIME", "", Fixed(Kind::Time(0)), Never),
        ("CURRENT_DATABASE CURRENT_CATALOG CURRENT_USER SESSION_USER SYSTEM_USER", "", string(), Never),
        ("DATE_FORMAT", "SML S", string(), Always),
        ("TO_DATE", "S S?", Fixed(Kind::Date), Always),
        ("TO_TIMESTAMP", "S S?", Fixed(Kind::Timestamp(3)), Always),
        ("TO_TIMESTAMP_LTZ", "N Z", Fixed(Kind::TimestampLtz(3)), Always),
        ("FROM_UNIXTIME", "Z S?", string(), Always),
        ("UNIX_TIMESTAMP", "S? S?", bigint(), Any),
        ("CONVERT_TZ", "S S S", string(), Always),
        ("EXTRACT YEAR QUARTER MONTH WEEK DAYOFYEAR DAYOFMONTH DAYOFWEEK HOUR MINUTE SECOND", "DTMLV", bigint(), Any),
        ("TIMESTAMPADD", "Z DTML", Derived, Any),
        ("TIMESTAMPDIFF", "DTML DTML", Derived, Any),
        ("CURRENT_WATERMARK", "ML", First, Always),
        ("IF", "B X X", Derived, Any),
        ("IFNULL NULLIF", "X X", Derived, Any),
        ("COALESCE GREATEST LEAST", "X X*", Derived, Any),
        ("JSON_VALUE JSON_QUERY", "X S X*", Derived, Always),
        ("JSON_EXISTS", "S S", boolean(), Always),
        ("JSON_STRING", "X", string(), Any),
        ("JSON_OBJECT JSON_ARRAY", "X*", string(), Never),
        ("CARDINALITY", "APU", int(), Any),
        ("ELEMENT ARRAY_MAX ARRAY_MIN", "AU", Derived, Always),
        ("ARRAY_CONTAINS ARRAY_POSITION ARRAY_APPEND ARRAY_PREPEND ARRAY_REMOVE", "A X", Derived, Any),
        ("ARRAY_DISTINCT ARRAY_REVERSE", "A", First, Any),
        ("ARRAY_SORT", "A B? B?", First, Any),
        ("ARRAY_SLICE", "A Z Z?", First, Any),
        ("ARRAY_CONCAT", "A A*", Derived, Any),
        ("ARRAY_UNION ARRAY_EXCEPT ARRAY_INTERSECT", "A A", Derived, Any),
        ("ARRAY_JOIN", "A S S?", string(), Always),
        ("MAP_KEYS MAP_VALUES MAP_ENTRIES", "P", Derived, Any),
        ("MAP_FROM_ARRAYS", "A A", Derived, Any),
        ("MAP_UNION", "P P*", Derived, Any),
        ("GROUPING GROUPING_ID GROUP_ID", "X*", bigint(), Never),
        (
            "TUMBLE_START TUMBLE_END HOP_START HOP_END SESSION_START SESSION_END",
            "ML V X*",
            Fixed(Kind::Timestamp(3)),
            Never,
        ),
        (
            "TUMBLE_ROWTIME HOP_ROWTIME SESSION_ROWTIME TUMBLE_PROCTIME HOP_PROCTIME SESSION_PROCTIME",
            "ML V X*",
            First,
            Any,
        ),
        ("FIRST LAST PREV NEXT", "X N?", First, Always),
        (
            "PRINT PERIOD SOURCE_WATERMARK MATCH_ROWTIME MATCH_PROCTIME CLASSIFIER STREAMRECORD_TIMESTAMP PROCTIME_MATERIALIZE",
            "X*",
            unknown(),
            Always,
        ),
        ("AUXILIARY_GROUP AGG_DECIMAL_PLUS AGG_DECIMAL_MINUS HIVE_AGG_DECIMAL_PLUS", "X*", unknown(), Always),
    ]
}

fn aggregate_functions() -> Vec<Row> {
    use Gives::{Derived, First, Fixed};
    use Nulls::{Always, IfAnyArgument as Any, Never};
    vec![
        ("COUNT APPROX_COUNT_DISTINCT", "X?", Fixed(Kind::BigInt), Never),
        ("SUM AVG STDDEV STDDEV_POP STDDEV_SAMP VARIANCE VAR_POP VAR_SAMP", "N", Derived, Any),
        ("MIN MAX", "SNBDTML", Derived, Any),
        ("FIRST_VALUE LAST_VALUE", "SNB", First, Any),
        ("SINGLE_VALUE", "X", First, Always),
        ("LISTAGG", "S S?", Fixed(Kind::STRING), Any),
        ("COLLECT", "X", Derived, Never),
        ("ARRAY_AGG", "X", Derived, Any),
        (
            "JSON_ARRAYAGG JSON_ARRAYAGG_ABSENT_ON_NULL JSON_ARRAYAGG_NULL_ON_NULL",
            "X",
            Fixed(Kind::VarChar(2000)),
            Never,
        ),
        (
            "JSON_OBJECTAGG JSON_OBJECTAGG_ABSENT_ON_NULL JSON_OBJECTAGG_NULL_ON_NULL",
            "S X",
            Fixed(Kind::VarChar(2000)),
            Never,
        ),
        ("LAG LEAD", "X N? X?", First, Always),
        ("ROW_NUMBER RANK DENSE_RANK", "", Fixed(Kind::BigInt), Never),
        ("NTILE CUME_DIST PERCENT_RANK", "X?", Fixed(Kind::Unknown), Never),
    ]
}

fn by_name(rows: Vec<Row>) -> HashMap<&'static str, Signature> {
    let each = |(names, takes, gives, nulls): Row| {
        names.split(' ').map(move |name| (name, Signature { takes, gives: gives.clone(), nulls }))
    };
    rows.into_iter().flat_map(each).collect()
}

pub static SCALAR: LazyLock<HashMap<&str, Signature>> = LazyLock::new(|| by_name(scalar_functions()));
pub static AGGREGATE: LazyLock<HashMap<&str, Signature>> = LazyLock::new(|| by_name(aggregate_functions()));

/// What to write for a function that other SQL dialects have.
pub fn counterpart(foreign: &str) -> Option<&'static str> {
    Some(match foreign {
        "NVL" | "ISNULL" => "COALESCE(a, b)",
        "LENGTH" | "LEN" => "CHAR_LENGTH(text)",
        "DATE_TRUNC" | "TRUNC" => "FLOOR(time TO DAY)",
        "DATEDIFF" | "DATE_DIFF" => "TIMESTAMPDIFF(DAY, from, to)",
        "DATEADD" | "DATE_ADD" | "DATE_SUB" => "TIMESTAMPADD(DAY, n, time)",
        "GETDATE" | "SYSDATE" => "CURRENT_TIMESTAMP",
        "TO_CHAR" | "STRFTIME" => "DATE_FORMAT(time, pattern)",
        "STRING_AGG" | "GROUP_CONCAT" => "LISTAGG(text, separator)",
        "COLLECT_LIST" | "COLLECT_SET" => "ARRAY_AGG(value)",
        "GET_JSON_OBJECT" | "JSON_EXTRACT" | "EXTRACTJSONFIELD" => "JSON_VALUE(text, '$.field')",
        "SPLIT_PART" => "SPLIT_INDEX(text, separator, index)",
        "SIZE" | "ARRAY_LENGTH" | "ARRAY_SIZE" => "CARDINALITY(array)",
        "LATEST_BY_OFFSET" => "LAST_VALUE(value)",
        "EXPLODE" | "FLATTEN" => "CROSS JOIN UNNEST(array)",
        _ => return None,
    })
}

impl Signature {
    /// The families allowed for the argument at `position`.
    pub fn families(&self, position: usize) -> Option<&'static str> {
        let repeated = self.takes.rsplit(' ').next().filter(|last| last.ends_with('*'));
        self.takes.split_whitespace().nth(position).or(repeated).map(|word| word.trim_end_matches(['?', '*']))
    }

    pub fn least_arguments(&self) -> usize {
        self.takes.split_whitespace().filter(|word| !word.ends_with(['?', '*'])).count()
    }

    /// As in `SUBSTRING(string, number[, number])`.
    pub fn usage(&self, name: &str) -> String {
        let argument = |(position, word): (usize, &str)| {
            let text = format!("{}{}", if position > 0 { ", " } else { "" }, describe(word));
            match word.chars().last() {
                Some('?') => format!("[{text}]"),
                Some('*') => format!("[{text} …]"),
                _ => text,
            }
        };
        format!("{name}({})", self.takes.split_whitespace().enumerate().map(argument).collect::<String>())
    }
}

pub fn describe(families: &str) -> String {
    let names = [
        ("S", "string"),
        ("N", "number"),
        ("Z", "integer"),
        ("I", "INT"),
        ("B", "boolean"),
        ("Y", "bytes"),
        ("D", "date"),
        ("T", "time"),
        ("M", "timestamp"),
        ("A", "array"),
        ("P", "map"),
        ("X", "value"),
    ];
    itertools::join(names.iter().filter(|(letter, _)| families.contains(letter)).map(|(_, name)| name), " or ")
}
