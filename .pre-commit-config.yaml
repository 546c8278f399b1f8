# After `make install`, turn these on with `.venv/bin/pre-commit install`.
# They use the tools in .venv, so their versions are those of constraints.txt and of CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(lib/|pyproject\.toml$)
        pass_filenames: false
      - id: docs
        name: links in the manual
        entry: .venv/bin/mkdocs build
        language: system
        files: ^(docs/|mkdocs\.yml$)
        pass_filenames: false
