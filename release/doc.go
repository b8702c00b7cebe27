// Package release tests that weir opens, whole, the data that its releases stored.
//
// Each test starts today's binary on files that a released one wrote, and
// compares what clients see with what the released binary reported after it had
// replayed the same files. A failure means that an upgrade would change or lose
// someone's data, so mend the code and leave the files as they are.
//
// Each test also holds the recipe for its files. To add the files of a new
// release, in a directory of their own under testdata, run this on Linux:
//
//	go test ./release -record /path/to/weir -as NAME
package release
