from scripts.list_aten_packets import TARGET, packets


def test_the_list_of_atens_operators_is_pytorchs():
    assert TARGET.read_text("utf-8") == packets(), "Run: python -m scripts.list_aten_packets"
