"""Values of each of MySQL's types, as expressions. Sessions write them in the zone +05:45."""

TEXTS = ["'plain'", "''", "'tab\\there, line\\nthere, ''quotes'' \"too\", \\\\N, \\0, é, 日本, 🦀 '"]
BYTES = ["x'00ff5c0a00'", "''"]


def integers(name: str, bits: int) -> dict[str, list[str]]:
    return {
        name: [str(-(2 ** (bits - 1))), str(2 ** (bits - 1) - 1), "-1"],
        f"{name} unsigned": [str(2**bits - 1), "0"],
    }


def shape(text: str) -> list[str]:
    return [f"st_geomfromtext('{text}')", f"st_geomfromtext('{text}', 4326)"]


SAMPLES = {
    **integers("tinyint", 8),
    **integers("smallint", 16),
    **integers("mediumint", 24),
    **integers("int", 32),
    **integers("bigint", 64),
    "int(6) zerofill": ["42"],
    "boolean": ["true", "false", "7"],
    "decimal(10,2)": ["-99999999.99", "0.01"],
    "decimal(20,0) unsigned": ["99999999999999999999"],
    "decimal(65,30)": [f"-{'9' * 35}.{'9' * 30}", f"0.{'0' * 29}1"],
    "float": ["0.1", "1.2345678", "3.4028234e38", "1e-45"],
    "double": ["0.30000000000000004e0", "-1.7976931348623157e308", "5e-324"],
    "bit(1)": ["1", "0"],
    "bit(10)": ["b'1000000001'"],
    "bit(64)": ["x'ffffffffffffffff'", "0"],
    "date": ["'2024-02-29'", "'1000-01-01'", "'9999-12-31'"],
    "datetime": ["'2024-03-31 02:30:00'", "'1000-01-01'"],
    "datetime(3)": ["'1969-12-31 23:59:59.5'"],
    "datetime(6)": ["'9999-12-31 23:59:59.999999'"],
    "timestamp": ["'2024-03-31 02:30:00'", "'1970-01-01 05:45:01'"],
    "timestamp(6)": ["'2038-01-19 08:59:07.999999'"],
    "time": ["'12:34:56'", "'838:59:59'", "'-838:59:59'"],
    "time(1)": ["'-00:00:00.5'", "'-01:02:03.4'"],
    "time(4)": ["'-00:00:01.0001'"],
    "time(6)": ["'-12:34:56.789012'", "'25:00:00.000001'"],
    "year": ["1901", "2155", "0"],
    "char(5)": ["'ab'", "''"],
    "char(100)": TEXTS,
    "varchar(300)": TEXTS,
    "varchar(10) character set latin1": ["'é€ÿ'"],
    "varchar(10) character set utf8mb3": ["'é日本'"],
    "varchar(10) character set utf16": ["'é🦀'"],
    "char(4) character set utf32": ["'é🦀'"],
    "varchar(10) character set cp1251": ["'ключ'"],
    "varchar(10) character set sjis": ["'日本'"],
    "varchar(10) character set gbk": ["'中文'"],
    "tinytext": TEXTS,
    "text": TEXTS,
    "mediumtext": TEXTS,
    "longtext": TEXTS,
    "binary(8)": BYTES,
    "varbinary(8)": BYTES,
    "tinyblob": BYTES,
    "blob": BYTES,
    "mediumblob": BYTES,
    "longblob": BYTES,
    "enum('small', 'it''s, large', 'é')": ["'small'", "'it''s, large'", "'é'"],
    "set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'ж')": ["'a,ж'", "''"],
    "json": [
        """'{"bb": [1, 2.5, 1.0, null, true], "a": {"é": "\\\\n"}}'""",
        "'null'",
        "'\"text\"'",
        "'18446744073709551615'",
        "json_array(1e300, -9223372036854775808, json_object(), repeat('x', 70000))",
    ],
    "geometry": shape("point(1 2)"),
    "point": shape("point(1.5 -2)"),
    "linestring": shape("linestring(0 0, 1 1)"),
    "polygon": shape("polygon((0 0, 1 1, 2 0, 0 0))"),
    "multipoint": shape("multipoint((0 0), (1 1))"),
    "multilinestring": shape("multilinestring((0 0, 1 1))"),
    "multipolygon": shape("multipolygon(((0 0, 1 1, 2 0, 0 0)))"),
    "geometrycollection": shape("geometrycollection(point(1 2))"),
}

SINCE_9 = {"vector(3)": ["string_to_vector('[1, 0.1, -3]')"]}
