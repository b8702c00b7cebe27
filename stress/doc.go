// Package stress holds the tests that try to break weir's promise: power cuts,
// kill -9, racing clients, greedy clients and heavy load. They run a quick,
// seeded share by default, and in full with WEIR_STRESS=1 ("make stress").
package stress
