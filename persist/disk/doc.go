// Package disk stands between Pebble and the file system. It shares out the free
// space, keeps a full disk from ending the process, and makes commits cheaper.
//
//	Pebble -> LogFS -> FS -> the real file system
//	            |      |
//	            +------+---> Budget
//
// [LogFS] pads the write-ahead log and can defer its fsyncs. [FS] decides what
// each kind of file does when the disk is full. Both ask the [Budget] for space.
//
// Two rules hold throughout. A failed fsync is never repeated, because the second
// can succeed with the data gone. And no write is reported as done unless the kernel has it.
package disk
