//! Flink's built-in functions: what they take and what they give.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

use crate::sql::family::Families;
use crate::sql::types::Kind;

pub struct Signature {
    pub takes: Vec<Parameter>,
    pub gives: Gives,
    pub nulls: Nulls,
}

#[derive(Clone, Copy)]
pub enum Parameter {
    One(Families),
    Optional(Families),
    /// Any number of them, or none. Only the last parameter repeats.
    Repeated(Families),
}

/// How the type of the result follows from the arguments.
#[derive(Clone)]
pub enum Gives {
    Fixed(Kind),
    /// The type of the first argument.
    First,
    /// As `First`, and the second argument is compared with the first.
    FirstIfComparable,
    /// A VARCHAR as long as the first argument.
    VaryingAsFirst,
    /// A VARCHAR as long as the last argument.
    VaryingAsLast,
    /// The type that all arguments fit.
    Common,
    /// As `Common`, unless the first argument is never NULL, and so is the result.
    CommonIfFirstIsNullable,
    /// The type that all arguments after the condition fit.
    CommonOfBranches,
    /// The type after `RETURNING`, or else STRING.
    Returning,
    /// As `Returning`, of the few types that a JSON scalar is read as.
    ReturningScalar,
    /// A number without its fraction, or a time cut to a unit.
    Floored,
    Rounded,
    Remainder,
    ShiftedTime,
    TimeDifference,
    Sum,
    Average,
    ArrayOfFirst,
    MultisetOfFirst,
    /// An element of the first argument.
    Element,
    /// The greatest or the least one.
    ExtremeElement,
    SortedArray,
    JoinedStrings,
    /// This type, from searching an array for a value.
    Searched(Kind),
    ArrayWithValue,
    ArrayWithoutValue,
    MapKeys,
    MapValues,
    MapEntries,
    MapOfArrays,
}

/// When the result can be NULL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    IfAnyArgument,
    IfAllArguments,
    Always,
    Never,
}

/// The names that share a signature, with spaces between them, and the parts of that signature.
type Row = (&'static str, Vec<Parameter>, Gives, Nulls);

fn scalar_functions() -> Vec<Row> {
    use {Families as Is, Gives::*, Nulls::*, Parameter::*};
    vec![
        ("UPPER LOWER INITCAP", vec![One(Is::STRING)], First, IfAnyArgument),
        ("TRIM", vec![One(Is::STRING), Optional(Is::STRING)], VaryingAsLast, IfAnyArgument),
        ("LTRIM RTRIM", vec![One(Is::STRING), Optional(Is::STRING)], VaryingAsFirst, IfAnyArgument),
        ("CHAR_LENGTH CHARACTER_LENGTH ASCII", vec![One(Is::STRING)], Fixed(Kind::Int), IfAnyArgument),
        ("REVERSE", vec![One(Is::STRING)], Fixed(Kind::STRING), Always),
        ("CHR", vec![One(Is::INTEGER)], Fixed(Kind::STRING), Always),
        ("CONCAT CONCAT_WS", vec![One(Is::STRING), Repeated(Is::STRING)], Fixed(Kind::STRING), IfAnyArgument),
        ("SUBSTRING SUBSTR", vec![One(Is::STRING), One(Is::INTEGER), Optional(Is::INTEGER)], VaryingAsFirst, Always),
        ("LEFT RIGHT", vec![One(Is::STRING), One(Is::INTEGER)], VaryingAsFirst, Always),
        ("LPAD RPAD", vec![One(Is::STRING), One(Is::INTEGER), One(Is::STRING)], Fixed(Kind::STRING), IfAnyArgument),
        ("REPEAT", vec![One(Is::STRING), One(Is::INTEGER)], Fixed(Kind::STRING), IfAnyArgument),
        (
            "REPLACE REGEXP_REPLACE",
            vec![One(Is::STRING), One(Is::STRING), One(Is::STRING)],
            Fixed(Kind::STRING),
            IfAnyArgument,
        ),
        (
            "POSITION",
            vec![One(Is::STRING | Is::BYTES), One(Is::STRING | Is::BYTES), Optional(Is::INTEGER)],
            Fixed(Kind::Int),
            IfAnyArgument,
        ),
        ("LOCATE", vec![One(Is::STRING), One(Is::STRING), Optional(Is::INTEGER)], Fixed(Kind::Int), IfAnyArgument),
        (
            "INSTR",
            vec![One(Is::STRING), One(Is::STRING), Optional(Is::INTEGER), Optional(Is::INTEGER)],
            Fixed(Kind::Int),
            IfAnyArgument,
        ),
        (
            "OVERLAY",
            vec![One(Is::STRING | Is::BYTES), One(Is::STRING | Is::BYTES), One(Is::INTEGER), Optional(Is::INTEGER)],
            Fixed(Kind::STRING),
            IfAnyArgument,
        ),
        ("REGEXP", vec![One(Is::STRING), One(Is::STRING)], Fixed(Kind::Boolean), IfAnyArgument),
        ("REGEXP_EXTRACT", vec![One(Is::STRING), One(Is::STRING), Optional(Is::INTEGER)], Fixed(Kind::STRING), Always),
        ("PARSE_URL", vec![One(Is::STRING), One(Is::STRING), Optional(Is::STRING)], Fixed(Kind::STRING), Always),
        (
            "SPLIT_INDEX",
            vec![One(Is::STRING), One(Is::STRING | Is::INTEGER), One(Is::INTEGER)],
            Fixed(Kind::STRING),
            Always,
        ),
        (
            "SPLIT",
            vec![One(Is::STRING), One(Is::STRING)],
            Fixed(Kind::Array(Kind::STRING.nullable().into())),
            IfAnyArgument,
        ),
        (
            "STR_TO_MAP",
            vec![One(Is::STRING), Optional(Is::STRING), Optional(Is::STRING)],
            Fixed(Kind::Map(Kind::STRING.nullable().into(), Kind::STRING.nullable().into())),
            Always,
        ),
        ("MD5", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(32)), IfAnyArgument),
        ("SHA1", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(40)), IfAnyArgument),
        ("SHA224", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(56)), IfAnyArgument),
        ("SHA256", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(64)), IfAnyArgument),
        ("SHA384", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(96)), IfAnyArgument),
        ("SHA512", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::Char(128)), IfAnyArgument),
        ("SHA2", vec![One(Is::STRING | Is::BYTES), One(Is::NUMBER)], Fixed(Kind::VarChar(128)), IfAnyArgument),
        ("TO_BASE64 FROM_BASE64", vec![One(Is::STRING | Is::BYTES)], Fixed(Kind::STRING), IfAnyArgument),
        ("HEX", vec![One(Is::STRING | Is::INTEGER)], Fixed(Kind::STRING), IfAnyArgument),
        ("BIN", vec![One(Is::INTEGER)], Fixed(Kind::STRING), IfAnyArgument),
        ("ENCODE", vec![One(Is::STRING), One(Is::STRING)], Fixed(Kind::Binary(1)), Always),
        ("DECODE", vec![One(Is::BYTES), One(Is::STRING)], Fixed(Kind::STRING), Always),
        ("IS_DIGIT IS_ALPHA IS_DECIMAL", vec![One(Is::STRING | Is::NUMBER)], Fixed(Kind::Boolean), Never),
        ("HASH_CODE", vec![One(Is::SCALAR - Is::BYTES - Is::TIMESTAMP_LTZ)], Fixed(Kind::Int), IfAnyArgument),
        ("UUID", vec![], Fixed(Kind::Char(36)), Never),
        ("TYPEOF", vec![One(Is::ANYTHING), Optional(Is::BOOLEAN)], Fixed(Kind::STRING), Always),
        ("ABS", vec![One(Is::NUMBER | Is::INTERVAL)], First, IfAnyArgument),
        ("SIGN", vec![One(Is::NUMBER)], First, IfAnyArgument),
        ("FLOOR CEIL CEILING", vec![One(Is::NUMBER | Is::DATE_OR_TIME | Is::INTERVAL)], Floored, IfAnyArgument),
        ("ROUND", vec![One(Is::NUMBER), Optional(Is::UP_TO_INT)], Rounded, IfAnyArgument),
        ("TRUNCATE", vec![One(Is::NUMBER), Optional(Is::UP_TO_INT)], First, IfAnyArgument),
        ("MOD", vec![One(Is::NUMBER), One(Is::NUMBER)], Remainder, IfAnyArgument),
        ("POWER ATAN2", vec![One(Is::NUMBER), One(Is::NUMBER)], Fixed(Kind::Double), IfAnyArgument),
        ("LOG", vec![One(Is::NUMBER), Optional(Is::NUMBER)], Fixed(Kind::Double), IfAnyArgument),
        (
            "SQRT LN LOG2 LOG10 EXP SIN COS TAN COT ASIN ACOS ATAN SINH COSH TANH DEGREES RADIANS",
            vec![One(Is::NUMBER)],
            Fixed(Kind::Double),
            IfAnyArgument,
        ),
        ("PI E", vec![], Fixed(Kind::Double), Never),
        ("RAND", vec![Optional(Is::UP_TO_INT)], Fixed(Kind::Double), IfAnyArgument),
        ("RAND_INTEGER", vec![One(Is::UP_TO_INT), Optional(Is::UP_TO_INT)], Fixed(Kind::Int), IfAnyArgument),
        ("NOW CURRENT_TIMESTAMP CURRENT_ROW_TIMESTAMP PROCTIME", vec![], Fixed(Kind::TimestampLtz(3)), Never),
        ("LOCALTIMESTAMP", vec![], Fixed(Kind::Timestamp(3)), Never),
        ("CURRENT_DATE", vec![], Fixed(Kind::Date), Never),
        ("CURRENT_TIME LOCALTIME", vec![], Fixed(Kind::Time(0)), Never),
        ("CURRENT_DATABASE", vec![], Fixed(Kind::STRING), Never),
        ("DATE_FORMAT", vec![One(Is::STRING | Is::ANY_TIMESTAMP), One(Is::STRING)], Fixed(Kind::STRING), Always),
        ("TO_DATE", vec![One(Is::STRING), Optional(Is::STRING)], Fixed(Kind::Date), Always),
        ("TO_TIMESTAMP", vec![One(Is::STRING), Optional(Is::STRING)], Fixed(Kind::Timestamp(3)), Always),
        ("TO_TIMESTAMP_LTZ", vec![One(Is::NUMBER), One(Is::UP_TO_INT)], Fixed(Kind::TimestampLtz(3)), Always),
        ("FROM_UNIXTIME", vec![One(Is::INTEGER), Optional(Is::STRING)], Fixed(Kind::STRING), Always),
        ("UNIX_TIMESTAMP", vec![Optional(Is::STRING), Optional(Is::STRING)], Fixed(Kind::BigInt), IfAnyArgument),
        ("CONVERT_TZ", vec![One(Is::STRING), One(Is::STRING), One(Is::STRING)], Fixed(Kind::STRING), Always),
        (
            "EXTRACT YEAR QUARTER MONTH WEEK DAYOFYEAR DAYOFMONTH DAYOFWEEK HOUR MINUTE SECOND",
            vec![One(Is::DATE_OR_TIME | Is::INTERVAL)],
            Fixed(Kind::BigInt),
            IfAnyArgument,
        ),
        ("TIMESTAMPADD", vec![One(Is::INTEGER), One(Is::DATE_OR_TIME)], ShiftedTime, IfAnyArgument),
        ("TIMESTAMPDIFF", vec![One(Is::DATE_OR_TIME), One(Is::DATE_OR_TIME)], TimeDifference, IfAnyArgument),
        ("CURRENT_WATERMARK", vec![One(Is::ANY_TIMESTAMP)], First, Always),
        ("IF", vec![One(Is::BOOLEAN), One(Is::SCALAR), One(Is::SCALAR)], CommonOfBranches, IfAnyArgument),
        ("IFNULL", vec![One(Is::ANYTHING), One(Is::ANYTHING)], CommonIfFirstIsNullable, IfAllArguments),
        ("NULLIF", vec![One(Is::ANYTHING), One(Is::ANYTHING)], FirstIfComparable, Always),
        ("COALESCE", vec![One(Is::ANYTHING), Repeated(Is::ANYTHING)], Common, IfAllArguments),
        (
            "GREATEST LEAST",
            vec![One(Is::SCALAR | Is::INTERVAL), Repeated(Is::SCALAR | Is::INTERVAL)],
            Common,
            IfAnyArgument,
        ),
        ("JSON_VALUE", vec![One(Is::ANYTHING), One(Is::STRING), Repeated(Is::ANYTHING)], ReturningScalar, Always),
        ("JSON_QUERY", vec![One(Is::ANYTHING), One(Is::STRING), Repeated(Is::ANYTHING)], Returning, Always),
        ("JSON_EXISTS", vec![One(Is::STRING), One(Is::STRING)], Fixed(Kind::Boolean), Always),
        ("JSON_STRING", vec![One(Is::ANYTHING)], Fixed(Kind::STRING), IfAnyArgument),
        ("JSON_OBJECT JSON_ARRAY", vec![Repeated(Is::ANYTHING)], Fixed(Kind::STRING), Never),
        ("CARDINALITY", vec![One(Is::ARRAY | Is::MAP)], Fixed(Kind::Int), IfAnyArgument),
        ("ELEMENT", vec![One(Is::ARRAY)], Element, Always),
        ("ARRAY_MAX ARRAY_MIN", vec![One(Is::ARRAY)], ExtremeElement, Always),
        ("ARRAY_CONTAINS", vec![One(Is::ARRAY), One(Is::ANYTHING)], Searched(Kind::Boolean), IfAnyArgument),
        ("ARRAY_POSITION", vec![One(Is::ARRAY), One(Is::ANYTHING)], Searched(Kind::Int), IfAnyArgument),
        ("ARRAY_APPEND ARRAY_PREPEND", vec![One(Is::ARRAY), One(Is::ANYTHING)], ArrayWithValue, IfAnyArgument),
        ("ARRAY_REMOVE", vec![One(Is::ARRAY), One(Is::ANYTHING)], ArrayWithoutValue, IfAnyArgument),
        ("ARRAY_DISTINCT ARRAY_REVERSE", vec![One(Is::ARRAY)], First, IfAnyArgument),
        ("ARRAY_SORT", vec![One(Is::ARRAY), Optional(Is::BOOLEAN), Optional(Is::BOOLEAN)], SortedArray, IfAnyArgument),
        ("ARRAY_SLICE", vec![One(Is::ARRAY), One(Is::UP_TO_INT), Optional(Is::UP_TO_INT)], First, IfAnyArgument),
        ("ARRAY_CONCAT", vec![One(Is::ARRAY), Repeated(Is::ARRAY)], Common, IfAnyArgument),
        ("ARRAY_UNION ARRAY_EXCEPT ARRAY_INTERSECT", vec![One(Is::ARRAY), One(Is::ARRAY)], Common, IfAnyArgument),
        ("ARRAY_JOIN", vec![One(Is::ARRAY), One(Is::STRING), Optional(Is::STRING)], JoinedStrings, Always),
        ("MAP_KEYS", vec![One(Is::MAP)], MapKeys, IfAnyArgument),
        ("MAP_VALUES", vec![One(Is::MAP)], MapValues, IfAnyArgument),
        ("MAP_ENTRIES", vec![One(Is::MAP)], MapEntries, IfAnyArgument),
        ("MAP_FROM_ARRAYS", vec![One(Is::ARRAY), One(Is::ARRAY)], MapOfArrays, IfAnyArgument),
        ("MAP_UNION", vec![One(Is::MAP), Repeated(Is::MAP)], Common, IfAnyArgument),
        ("GROUPING GROUPING_ID", vec![One(Is::ANYTHING), Repeated(Is::ANYTHING)], Fixed(Kind::BigInt), Never),
        ("GROUP_ID", vec![], Fixed(Kind::BigInt), Never),
        (
            "TUMBLE_START TUMBLE_END HOP_START HOP_END SESSION_START SESSION_END",
            vec![One(Is::ANY_TIMESTAMP), One(Is::INTERVAL), Repeated(Is::ANYTHING)],
            Fixed(Kind::Timestamp(3)),
            Never,
        ),
        (
            "TUMBLE_ROWTIME HOP_ROWTIME SESSION_ROWTIME TUMBLE_PROCTIME HOP_PROCTIME SESSION_PROCTIME",
            vec![One(Is::ANY_TIMESTAMP), One(Is::INTERVAL), Repeated(Is::ANYTHING)],
            First,
            IfAnyArgument,
        ),
        ("FIRST LAST PREV NEXT", vec![One(Is::ANYTHING), Optional(Is::NUMBER)], First, Always),
        ("MATCH_ROWTIME", vec![Optional(Is::ANY_TIMESTAMP)], Fixed(Kind::Unknown), Always),
        (
            "PRINT PERIOD SOURCE_WATERMARK MATCH_PROCTIME CLASSIFIER STREAMRECORD_TIMESTAMP PROCTIME_MATERIALIZE",
            vec![Repeated(Is::ANYTHING)],
            Fixed(Kind::Unknown),
            Always,
        ),
        (
            "AUXILIARY_GROUP AGG_DECIMAL_PLUS AGG_DECIMAL_MINUS HIVE_AGG_DECIMAL_PLUS",
            vec![Repeated(Is::ANYTHING)],
            Fixed(Kind::Unknown),
            Always,
        ),
    ]
}

fn aggregate_functions() -> Vec<Row> {
    use {Families as Is, Gives::*, Nulls::*, Parameter::*};
    vec![
        ("COUNT APPROX_COUNT_DISTINCT", vec![Optional(Is::ANYTHING)], Fixed(Kind::BigInt), Never),
        ("SUM", vec![One(Is::NUMBER)], Sum, IfAnyArgument),
        ("AVG STDDEV STDDEV_POP STDDEV_SAMP VARIANCE VAR_POP VAR_SAMP", vec![One(Is::NUMBER)], Average, IfAnyArgument),
        ("MIN MAX", vec![One(Is::STRING | Is::NUMBER | Is::BOOLEAN | Is::DATE_OR_TIME)], First, IfAnyArgument),
        ("FIRST_VALUE LAST_VALUE", vec![One(Is::STRING | Is::NUMBER | Is::BOOLEAN)], First, IfAnyArgument),
        ("SINGLE_VALUE", vec![One(Is::ANYTHING)], First, Always),
        ("LISTAGG", vec![One(Is::STRING), Optional(Is::STRING)], Fixed(Kind::STRING), IfAnyArgument),
        ("COLLECT", vec![One(Is::ANYTHING)], MultisetOfFirst, Never),
        ("ARRAY_AGG", vec![One(Is::ANYTHING)], ArrayOfFirst, IfAnyArgument),
        (
            "JSON_ARRAYAGG JSON_ARRAYAGG_ABSENT_ON_NULL JSON_ARRAYAGG_NULL_ON_NULL",
            vec![One(Is::ANYTHING)],
            Fixed(Kind::VarChar(2000)),
            Never,
        ),
        (
            "JSON_OBJECTAGG JSON_OBJECTAGG_ABSENT_ON_NULL JSON_OBJECTAGG_NULL_ON_NULL",
            vec![One(Is::STRING), One(Is::ANYTHING)],
            Fixed(Kind::VarChar(2000)),
            Never,
        ),
        ("LAG LEAD", vec![One(Is::ANYTHING), Optional(Is::UP_TO_INT), Optional(Is::ANYTHING)], First, Always),
        ("ROW_NUMBER RANK DENSE_RANK", vec![], Fixed(Kind::BigInt), Never),
        ("NTILE CUME_DIST PERCENT_RANK", vec![Optional(Is::ANYTHING)], Fixed(Kind::Unknown), Never),
    ]
}

fn by_name(rows: Vec<Row>) -> HashMap<&'static str, Signature> {
    let mut signatures = HashMap::new();
    for (names, takes, gives, nulls) in rows {
        for name in names.split(' ') {
            signatures.insert(name, Signature { takes: takes.clone(), gives: gives.clone(), nulls });
        }
    }
    signatures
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
    /// The families allowed for the argument at `position`. `None` if it takes no argument there.
    pub fn families(&self, position: usize) -> Option<Families> {
        match (self.takes.get(position), self.takes.last()) {
            (Some(Parameter::One(families) | Parameter::Optional(families) | Parameter::Repeated(families)), _)
            | (None, Some(Parameter::Repeated(families))) => Some(*families),
            (None, _) => None,
        }
    }

    pub fn takes_count(&self, count: usize) -> bool {
        let required = self.takes.iter().filter(|parameter| matches!(parameter, Parameter::One(_))).count();
        let has_no_limit = matches!(self.takes.last(), Some(Parameter::Repeated(_)));
        count >= required && (count <= self.takes.len() || has_no_limit)
    }

    /// As in `SUBSTRING(string, number[, number])`.
    pub fn usage(&self, name: &str) -> String {
        let mut arguments = String::new();
        for (position, parameter) in self.takes.iter().enumerate() {
            let comma = if position > 0 { ", " } else { "" };
            arguments += &match *parameter {
                Parameter::One(families) => format!("{comma}{}", describe(families)),
                Parameter::Optional(families) => format!("[{comma}{}]", describe(families)),
                Parameter::Repeated(families) => format!("[{comma}{} …]", describe(families)),
            };
        }
        format!("{name}({arguments})")
    }
}

pub fn describe(families: Families) -> String {
    if families.contains(Families::SCALAR) {
        return "scalar".to_owned();
    }
    let names = [
        (Families::STRING, "string"),
        (Families::NUMBER, "number"),
        (Families::INTEGER, "integer"),
        (Families::UP_TO_INT, "INT"),
        (Families::BOOLEAN, "boolean"),
        (Families::BYTES, "bytes"),
        (Families::DATE, "date"),
        (Families::TIME, "time"),
        (Families::TIMESTAMP, "timestamp"),
        (Families::INTERVAL, "interval"),
        (Families::ARRAY, "array"),
        (Families::MAP, "map"),
        (Families::ANYTHING, "value"),
    ];
    names.iter().filter(|(family, _)| families.contains(*family)).map(|(_, name)| name).join(" or ")
}
