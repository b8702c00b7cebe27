FUZZTIME ?= 30s

.PHONY: help build test race lint stress fuzz generate bench bench-released dist

help:
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build ./weir
	CGO_ENABLED=0 go build -trimpath -o weir ./cmd/weir

test: ## Run the tests
	go test ./...

race: ## Run the tests with the race detector
	go test -race ./...

lint: ## Run go vet and golangci-lint
	go vet ./...
	golangci-lint run

stress: ## Run the crash, damage, upgrade and load tests in full (about 90 minutes)
	WEIR_STRESS=1 go test -timeout 2h ./stress ./persist ./migrate ./protocol/script ./source/sql ./source/follow
	WEIR_STRESS=1 go test -timeout 1h -race ./stress -run Histories
	go run ./bench/soak

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for dir in $$(go list -f '{{.Dir}}' ./...); do \
		for target in $$(grep -ohs '^func Fuzz[A-Za-z0-9_]*' "$$dir"/*_test.go | cut -c6-); do \
			echo "$$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$dir"; \
		done; \
	done

generate: ## Rewrite the generated files
	go generate ./...

bench: ## Compare with RedisBloom: REDISBLOOM=/path/to/redisbloom.so [BENCHFLAGS=...]
	go run ./bench --redisbloom "$(or $(REDISBLOOM),$(error set REDISBLOOM to the path of redisbloom.so))" $(BENCHFLAGS)

bench-released: ## Compare with the released weir: [BENCHFLAGS=...]
	go run ./bench --against "$$(.ci/build-released)" $(BENCHFLAGS)

dist: ## Build release archives and Debian packages in dist/
	packaging/dist
