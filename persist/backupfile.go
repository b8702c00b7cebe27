package persist

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A backup is Pebble's keys and values (see format.go), in order:
//
//	backup = "weir backup\n" version:1 record... end
//	record = keySize:1 valueSize:8 sum:4 key value sum:4
//	end    = a record with no key and no value
//
// Numbers are big-endian. Each sum is the CRC-32C of all the bytes before it but
// the other sums, so no record can be dropped or moved, and no size is believed unchecked.
//
// A backup is written with a snapshot's records alone. The format also allows the
// entries of a lone server's log after them, which a restore keeps for the first start to replay.
const (
	backupMagic = "weir backup\n"
	sizesSize   = 1 + 8
)

// ErrNotBackup means that a file does not start as a backup does.
var ErrNotBackup = errors.New("not a weir backup")

// backupWriter appends a backup to its buffer.
type backupWriter struct {
	bytes.Buffer
	sum uint32
}

func (w *backupWriter) start() { w.put(append([]byte(backupMagic), formatVersion)) }

func (w *backupWriter) record(key, value []byte) {
	w.put(binary.BigEndian.AppendUint64([]byte{byte(len(key))}, uint64(len(value))))
	w.putSum()
	w.put(key)
	w.put(value)
	w.putSum()
}

func (w *backupWriter) end() { w.record(nil, nil) }

func (w *backupWriter) put(data []byte) {
	w.sum = crc32.Update(w.sum, castagnoli, data)
	w.Write(data)
}

func (w *backupWriter) putSum() { w.Write(binary.BigEndian.AppendUint32(w.AvailableBuffer(), w.sum)) }

// CheckBackupStart reads the first bytes of a file, and returns ErrNotBackup unless they are a backup's.
func CheckBackupStart(file io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(file, int64(len(backupMagic))))
	if err == nil && string(start) != backupMagic {
		return ErrNotBackup
	}
	return err
}

// BackupSummary says what a backup holds.
type BackupSummary struct {
	Size int64
	// LastIndex is the position in the log that the backup is at.
	LastIndex uint64
}

// VerifyBackup reads a whole backup, one record at a time.
func VerifyBackup(file io.Reader) (BackupSummary, error) {
	r, err := newBackupReader(file)
	if err != nil {
		return BackupSummary{}, err
	}
	err = r.each(func(_, _ []byte) error { return nil })
	return r.BackupSummary, err
}

type backupReader struct {
	BackupSummary
	file    *bufio.Reader
	buffer  bytes.Buffer
	sum     uint32
	lastKey []byte
}

func newBackupReader(file io.Reader) (*backupReader, error) {
	r := &backupReader{file: bufio.NewReaderSize(file, 256<<10)}
	if err := CheckBackupStart(r.file); err != nil {
		return nil, err
	}
	version, err := r.file.ReadByte()
	if err != nil {
		return nil, r.cutShort(err)
	}
	start := append([]byte(backupMagic), version)
	r.Size, r.sum = int64(len(start)), crc32.Checksum(start, castagnoli)
	return r, checkVersion(int(version))
}

// each visits the records, whose bytes are valid until the next. Only its
// success says that they were all there.
func (r *backupReader) each(visit func(key, value []byte) error) error {
	for {
		key, value, err := r.next()
		if err != nil {
			return err
		}
		if len(key)+len(value) == 0 {
			break
		}
		if err := r.checkRecord(key, value); err != nil {
			return fmt.Errorf("the record before byte %d: %w", r.Size, err)
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	if _, err := r.file.ReadByte(); err == nil {
		return damaged("more follows its end at byte %d", r.Size)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (r *backupReader) next() (key, value []byte, err error) {
	sizes, err := r.readSummed(sizesSize)
	if err != nil {
		return nil, nil, err
	}
	keySize, valueSize := int64(sizes[0]), binary.BigEndian.Uint64(sizes[1:])
	if valueSize > 1<<32 { // more than Pebble can store
		return nil, nil, damaged("the record at byte %d is too large", r.Size)
	}
	data, err := r.readSummed(keySize + int64(valueSize))
	if err != nil {
		return nil, nil, err
	}
	return data[:keySize], data[keySize:], nil
}

// readSummed grows its buffer with the bytes that arrive, not with the size asked for.
func (r *backupReader) readSummed(size int64) ([]byte, error) {
	r.buffer.Reset()
	read, err := io.CopyN(&r.buffer, r.file, size+crc32.Size)
	r.Size += read
	if err != nil {
		return nil, r.cutShort(err)
	}
	data := r.buffer.Next(int(size))
	r.sum = crc32.Update(r.sum, castagnoli, data)
	if r.sum != binary.BigEndian.Uint32(r.buffer.Bytes()) {
		return nil, damaged("bytes %d to %d fail their checksum", r.Size-read, r.Size)
	}
	return data, nil
}

func (r *backupReader) cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return damaged("it is cut short")
	}
	return err
}

// checkRecord checks that a record has its place, and follows the log's position.
func (r *backupReader) checkRecord(key, value []byte) error {
	if !validKey(key) || key[0] >= groupPrefix || bytes.Compare(key, r.lastKey) <= 0 {
		return damaged("its key is malformed or out of order")
	}
	r.lastKey = append(r.lastKey[:0], key...)
	fields, err := payload(value)
	switch {
	case err != nil:
	case key[0] == headerPrefix:
		r.LastIndex, err = headerIndex(fields)
	case key[0] == logPrefix && lastNumber(key) > r.LastIndex:
		r.LastIndex++
		if lastNumber(key) != r.LastIndex {
			err = damaged("log entry %d is missing", r.LastIndex)
		}
	}
	return err
}
