from tools.reference import FILES, ROOT

for name, render in FILES.items():
    (ROOT / name).parent.mkdir(exist_ok=True)
    (ROOT / name).write_text(render(), encoding="utf-8")
