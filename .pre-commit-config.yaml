# These run the tools that scripts/test installed, so their versions are the lock file's.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: lint-imports
        name: imports point down
        entry: .venv/bin/lint-imports --no-logo
        language: system
        files: ^src/
        pass_filenames: false
