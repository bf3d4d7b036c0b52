MODULE  := github.com/a2a-failure/caddy-a2a-failure
CADDY   := v2.11.9
XCADDY  := github.com/caddyserver/xcaddy/cmd/xcaddy@v0.4.5
LINTER  := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

LISTEN    ?= localhost:8080
FUZZ_TIME ?= 20s
SOAK_TIME ?= 3m

.PHONY: help demo build run test interop frameworks cluster alerts lint portable bench fuzz soak docs clean bin/caddy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

demo: bin/caddy ## Show a legacy agent's answers, directly and through the proxy
	@cd integration_test && go run ./cmd/demo ../bin/caddy

build: ## Build ./caddy with xcaddy
	go run $(XCADDY) build $(CADDY) --with $(MODULE)@v0.0.0=. --output caddy

run: ## Front your own agent: make run AGENT=host:port [LISTEN=host:port]
	@test -n "$(AGENT)" || { echo "Name the agent: make run AGENT=localhost:9999" >&2; exit 2; }
	@$(MAKE) --no-print-directory bin/caddy
	@listen='$(LISTEN)'; host=$${listen%:*}; \
		printf '{\n\tadmin off\n\tpersist_config off\n}\n\n:%s {\n\tbind %s\n\ta2a_failure\n\treverse_proxy %s\n}\n' \
		"$${listen##*:}" "$${host:-0.0.0.0}" '$(AGENT)' | bin/caddy run --adapter caddyfile --config -

test: ## Run the unit and integration tests, with the race detector
	go test -race ./...
	cd integration_test && go test -race -count=1 -timeout 20m ./...
	cd integration_test && go test -count=1 ./crossing

interop: ## Run the SDK tests on the JavaScript SDKs; needs Node.js 20
	cd integration_test/js && npm ci --no-audit --no-fund
	cd integration_test && go test -race -count=1 -timeout 20m -tags interop -run '^TestSDK' .

frameworks: bin/python/packages.txt ## Run agents on six real frameworks against a mock provider; needs Node.js 22 and micromamba
	cd integration_test/frameworks && npm ci --no-audit --no-fund
	cd integration_test && go test -race -count=1 -timeout 20m -tags frameworks -run '^TestFrameworks'

cluster: ## Run two Caddys and three agents on a throwaway PostgreSQL; needs its server and PgBouncer installed
	cd integration_test && go test -race -count=1 -timeout 20m -parallel 4 -tags cluster -run '^TestPostgres' .

alerts: ## Test the example alerts; needs Prometheus's promtool
	promtool test rules examples/alerts_test.yml

lint: ## Run go vet and golangci-lint on every module
	go vet ./...
	go run $(LINTER) run
	cd integration_test && go vet ./... && go run $(LINTER) run
	cd integration_test && go vet -tags interop,soak,frameworks,cluster ./... && go run $(LINTER) run --build-tags interop,soak,frameworks,cluster

portable: ## Compile for macOS, Windows and FreeBSD, with no C compiler
	for system in darwin/arm64 windows/amd64 freebsd/amd64; do CGO_ENABLED=0 GOOS=$${system%/*} GOARCH=$${system#*/} go build . || exit; done

bench: bin/caddy ## Measure CPU, latency and memory beside plain reverse_proxy, and the stores; Linux only
	go test -run '^$$' -bench . -benchtime 0.5s ./classify ./internal/mask ./internal/wire/dialects ./internal/task/sqlite
	go test -run OwnGetsCost -v ./internal/directive
	cd integration_test && go run ./cmd/bench ../bin/caddy

fuzz: ## Fuzz each parser for FUZZ_TIME
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$target"; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x $$package; \
		done; \
	done

soak: ## Run mixed calls for SOAK_TIME while agents die, callers leave and Caddy reloads
	cd integration_test && go test -race -count=1 -timeout 0 -tags soak -run '^TestSoak$$' -v . -soak $(SOAK_TIME)

docs: ## Write the table of built-in rules into docs/classes.md
	go test ./classify -run '^TestDocsListTheRules$$' -update

clean: ## Remove what was built or installed here
	rm -rf bin caddy integration_test/js/node_modules integration_test/frameworks/node_modules

# The copy of the list marks a finished install.
bin/python/packages.txt: integration_test/frameworks/python/packages.txt
	@command -v micromamba >/dev/null || { echo "make frameworks needs micromamba, to install Python and FastA2A from conda-forge." >&2; exit 1; }
	rm -rf bin/python
	micromamba create --quiet --yes --prefix "$(CURDIR)/bin/python" --override-channels --channel conda-forge --file $<
	cp $< $@

# These are xcaddy's flags, so the two share a build cache.
bin/caddy:
	@echo "Building Caddy; the first time takes a few minutes." >&2
	@CGO_ENABLED=0 go build -trimpath -tags nobadger,nomysql,nopgx -o $@ ./internal/cmd/caddy
