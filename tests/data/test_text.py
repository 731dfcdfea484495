import pytest

from islands.data.text import decode_text
from islands.errors import InputError

ROWS = "".join(f"{index},{index / 4},7\n" for index in range(12))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_encodings_are_detected(encoding):
    text = f"масса,Größe,速度\r\n{ROWS}"
    assert decode_text(text.encode(encoding), "t.csv") == text


@pytest.mark.parametrize(("encoding", "last_row"), [("utf-8", "−1,ü"), ("cp1252", "1,grün")])
def test_detection_reads_the_whole_input(encoding, last_row):
    text = "1.25,abc\n" * 50_000 + last_row
    assert decode_text(text.encode(encoding), "t.csv") == text


@pytest.mark.parametrize(
    "header",
    ["Größe,Höhe,Öl", "T (°C),d (µm),V (m³)", "durée,année,5\xa0€", "año,pressão,m²", "£,a±b,pää"],
)
def test_unambiguous_cp1252_is_detected(header):
    text = f"{header}\n{ROWS}"
    assert decode_text(text.encode("cp1252"), "t.csv") == text


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("масса,скорость,y", "cp1251"),
        ("m,V (л),y", "cp1251"),
        ("długość,b,y", "cp1250"),
        ("čas,b,y", "cp1250"),
        ("hőmérséklet,b,y", "cp1250"),
        ("質量,速度,y", "shift_jis"),
        ("高,b,y", "gbk"),
        ("무게,b,y", "euc_kr"),
        ("μάζα,b,y", "cp1253"),
        ("değer,b,y", "cp1254"),
        ("Größe,b,y", "mac_roman"),
        ("Höhe,b,y", "cp850"),
    ],
)
def test_other_code_pages_need_text_encoding(header, encoding):
    text = f"{header}\n{ROWS}"
    with pytest.raises(InputError, match=r"t\.csv .*Save it as UTF-8.*problem\.text_encoding"):
        decode_text(text.encode(encoding), "t.csv")
    assert decode_text(text.encode(encoding), "t.csv", encoding) == text


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (bytes(range(256)) * 4, None, "not a text file"),
        (b"a,b", "utf-9", "'utf-9' is not a text encoding"),
        (b"a,b", "zip", "'zip' is not a text encoding"),
        (b"a,\xfc", "utf-8", "not valid utf-8 text"),
        ("grün,".encode() + b"\xfc", None, "ambiguous"),
    ],
)
def test_errors_name_the_cause(data, encoding, cause):
    with pytest.raises(InputError, match=cause):
        decode_text(data, "t.csv", encoding)


def test_empty_input_is_empty_text():
    assert decode_text(b"", "t.csv") == ""
