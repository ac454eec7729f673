repos:
  - repo: local
    hooks:
      # The checkout's own linters, so that a commit is held to the same versions and settings as CI.
      - id: lint
        name: ruff, mypy and import-linter
        entry: scripts/lint
        language: script
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
