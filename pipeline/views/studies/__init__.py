"""How each kind of study is summarised and drawn."""
