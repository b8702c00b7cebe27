package follow

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"
)

// A binlogDump is the connection on which a server sends its binary log.
//
// It does without the library's BinlogSyncer, which logs its settings, and registers as a replica for failover
// tools to find. On closing, that also kills its connection by number, on whichever server the URL leads to by then.
type binlogDump struct {
	conn   *client.Conn
	server mysqlServer
	packet bytes.Buffer
}

func dialBinlog(ctx context.Context, config *driver.Config, server mysqlServer) (*binlogDump, error) {
	conn, err := client.ConnectWithDialer(ctx, config.Net, config.Addr, config.User, config.Passwd, "", new(net.Dialer).DialContext,
		func(conn *client.Conn) error {
			conn.ReadTimeout, conn.WriteTimeout = answerTimeout, answerTimeout
			// The library has no mode like "preferred", so it encrypts if the ordinary connection does.
			if server.isEncrypted || config.TLSConfig == "true" || config.TLSConfig == "skip-verify" {
				host, _, _ := net.SplitHostPort(config.Addr)
				conn.SetTLSConfig(&tls.Config{ServerName: host, InsecureSkipVerify: config.TLSConfig != "true"})
			}
			return nil
		})
	if err != nil {
		return nil, fmt.Errorf("connecting for replication: %w", err)
	}
	return &binlogDump{conn: conn, server: server}, nil
}

// requireLock fails unless someone holds the named lock on this connection's server.
func (d *binlogDump) requireLock(name string) error {
	result, err := d.conn.Execute(lockHolderSQL(name))
	if err != nil {
		return err
	}
	defer result.Close()
	if result.RowNumber() == 0 {
		return errOtherServer
	}
	return nil
}

func lockHolderSQL(name string) string {
	return "SELECT 1 FROM DUAL WHERE IS_USED_LOCK('" + name + "') IS NOT NULL LIMIT 1"
}

// heartbeatEvery is how often an idle server shows that it is there, and so notices if weir is not.
const heartbeatEvery = time.Second

// start asks for the log from a position on. A trial stops at the log's end, where a stream waits for more.
func (d *binlogDump) start(from binlogPosition, isTrial bool) error {
	if from.offset > math.MaxUint32 {
		return errors.New("the binary log's file is too long to start in, until the server begins the next")
	}
	// Each variable has an old name and a new one. Commits wait only for a replica that declares itself semi-synchronous.
	settings := fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
		@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d, @rpl_semi_sync_slave = 0, @rpl_semi_sync_replica = 0, `,
		heartbeatEvery.Nanoseconds())
	// A server hangs up on a replica when another connects under the same identity. MySQL goes by a UUID,
	// and failing that by the id, which no replica shares with its source. MariaDB goes by the id alone, so each
	// stream needs its own. That is drawn from a range that ids made of small numbers or IPv4 addresses never reach.
	id := d.server.id
	if d.server.isMariaDB {
		id = 0xf000_0000 | rand.Uint32()
		settings += "@mariadb_slave_capability = 4, SESSION skip_replication = 0" // the log as it is, with nothing left out
	} else {
		settings += "@slave_uuid = UUID(), @replica_uuid = UUID()"
	}
	if _, err := d.conn.Execute(settings); err != nil {
		return err
	}
	var flags uint16
	if isTrial {
		flags = replication.BINLOG_DUMP_NON_BLOCK
	}
	const packetHeaderSize = 4
	request := append(make([]byte, packetHeaderSize), mysql.COM_BINLOG_DUMP)
	request = binary.LittleEndian.AppendUint32(request, uint32(from.offset))
	request = binary.LittleEndian.AppendUint16(request, flags)
	request = binary.LittleEndian.AppendUint32(request, id)
	d.conn.ResetSequence()
	return d.conn.WritePacket(append(request, from.file...))
}

// next returns an event, which is valid until the next call.
func (d *binlogDump) next() ([]byte, error) {
	const largestKeptBuffer = 1 << 20
	if d.packet.Cap() > largestKeptBuffer {
		d.packet = bytes.Buffer{}
	}
	d.packet.Reset()
	if err := d.conn.ReadPacketTo(&d.packet); err != nil {
		return nil, fmt.Errorf("reading the binary log: %w", err)
	}
	switch packet := d.packet.Bytes(); {
	case len(packet) == 0 || packet[0] == mysql.EOF_HEADER:
		return nil, errors.New("the server ended the stream")
	case packet[0] == mysql.ERR_HEADER:
		return nil, d.conn.HandleErrorPacket(bytes.Clone(packet))
	default:
		return packet[1:], nil
	}
}

// close may interrupt next, so it goes straight to the socket.
func (d *binlogDump) close() { _ = d.conn.Conn.Conn.Close() }
