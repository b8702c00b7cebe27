package group_test

import (
	"sync"
	"testing"

	"github.com/weir/weir/internal/testing/grouptest"
)

func TestAbsentWaitsOnlyForEntriesThatWriteToItsKey(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	writer, sidecar := g.Settle().Dial(), g.Members[1]
	writer.Expect("BF.ADD other a", ":1")
	writer.Expect("BF.ADD doomed a", ":1")
	sidecar.Dial().Expect("DBSIZE", ":2")

	resume := sync.OnceFunc(sidecar.Group.HoldApplier())
	defer resume()
	writer.Expect("COPY other twin", ":1")
	writer.Expect("BF.ADD added b", ":1")
	writer.Expect("DEL doomed", ":1")
	writer.Expect("SELECT 1", `+"OK"`)
	writer.Expect("BF.ADD other b", ":1")

	ofTwin, ofAdded, ofDeleted, ofOtherDatabase := sidecar.Dial(), sidecar.Dial(), sidecar.Dial(), sidecar.Dial()
	ofTwin.Send("BF.EXISTS", "twin", "a")
	ofAdded.SendRaw("BF.EXISTS other b\r\nBF.EXISTS added b\r\n")
	ofDeleted.Send("EXISTS", "doomed")
	ofOtherDatabase.SendRaw("BF.EXISTS other b\r\nSELECT 1\r\nBF.EXISTS other b\r\n")
	bystander := sidecar.Dial()
	for range 3 { // by when the others would have had their wrong answers
		bystander.Expect("BF.EXISTS other b", ":0")
	}

	resume()
	ofTwin.ExpectReply(":1")
	ofAdded.ExpectReply(":0")
	ofAdded.ExpectReply(":1")
	ofDeleted.ExpectReply(":0")
	ofOtherDatabase.ExpectReply(":0")
	ofOtherDatabase.ExpectReply(`+"OK"`)
	ofOtherDatabase.ExpectReply(":1")
}
