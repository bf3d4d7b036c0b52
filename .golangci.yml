version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        stages:
          files: ["**/internal/stage/*.go", "**/internal/stage/**/*.go"]
          deny:
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/stage/
              desc: A stage knows no other stage.
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/wire
              desc: A stage edits the tree, and so works on every binding.
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/transport
              desc: A stage reaches the agent through the next stage.
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/relay
              desc: A stage reaches the caller by yielding events.
            - pkg: github.com/caddyserver
              desc: All that is peculiar to Caddy is behind stage.Exchange.
        no-options:
          files: ["**/internal/relay/*.go", "**/internal/transport/*.go", "**/internal/wire/**/*.go", "**/internal/a2a/*.go", "**/internal/a2a/**/*.go"]
          deny:
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/stage/
              desc: Only package directive knows the options.
            - pkg: github.com/a2a-failure/caddy-a2a-failure/config
              desc: Only package directive knows the options.
            - pkg: github.com/a2a-failure/caddy-a2a-failure/internal/dryrun
              desc: Only package directive knows the options.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Tests use seeded randomness, run the programs that they built, and read their own files.
      - path: _test\.go
        linters: [gosec]
formatters:
  enable:
    - gofmt
    - goimports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
