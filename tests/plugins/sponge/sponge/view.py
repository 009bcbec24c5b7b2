from wardian.views import FieldMap, Lines, Table


def tables(block):
    if block.has("held"):
        yield Table("at the end", ["wettest cell"], [[float(block.last("held").max())]])


def panels(block):
    if block.has("held"):
        yield FieldMap(block.data.held, f"{block.name} wetness", colours="Blues")
        yield Lines(block.data.held.max(["z", "x"], keep_attrs=True), "wettest cell")
