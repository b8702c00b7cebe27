//go:build !race

package cuckoo

const raceDetector = false
