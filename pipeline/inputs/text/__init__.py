"""Tables, as text or as workbooks, and YAML."""
