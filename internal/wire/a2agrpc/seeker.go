package a2agrpc

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// keyEntry is how the idempotency key's entry in a Struct begins.
var keyEntry = protoedit.Message(nil).WithString(mapKey, a2a.IdempotencyKey)

const (
	// maxSoughtRatio bounds the work that a compressed message can cause. gzip cannot reach it on anything but a run of one byte.
	maxSoughtRatio = 500
	// maxConfiguration is the most of a send's configuration that is read. A larger one is taken to have a push config.
	maxConfiguration = 16 << 10
)

// seeker looks for an idempotency key and a push config in a send's frame as that flows, and sets them in the call.
type seeker struct {
	call *a2a.Call
	// gunzip is nil if the frame is not compressed. allowance is how much more may be decompressed.
	gunzip    *frame.Gunzip
	allowance int
	// tail is the end of what has been searched for the key.
	tail []byte
	// field is the start of the request's field in progress, and skipping how much of a field is still to pass unread.
	field    []byte
	skipping uint64
}

func newSeeker(call *a2a.Call, start []byte) *seeker {
	s := &seeker{call: call}
	if start[0] != 0 {
		s.gunzip = frame.NewGunzip()
	}
	s.feed(start[min(frame.GRPCHeaderSize, len(start)):])
	return s
}

func (s *seeker) feed(p []byte) {
	if s.gunzip == nil {
		s.search(p)
		return
	}
	if s.allowance < 0 {
		return
	}
	s.allowance += maxSoughtRatio * len(p)
	s.gunzip.Feed(p)
	for s.allowance >= 0 {
		chunk, err := s.gunzip.Next()
		s.allowance -= len(chunk)
		s.search(chunk)
		if err != nil {
			s.allowance = -1
		}
		if chunk == nil {
			break
		}
	}
	s.call.HasPush = s.call.HasPush || s.allowance < 0 // The rest cannot be searched.
}

func (s *seeker) search(p []byte) {
	if !s.call.HasKey {
		s.searchForKey(p)
	}
	for len(p) > 0 && !s.call.HasPush {
		skipped := min(s.skipping, uint64(len(p)))
		s.skipping -= skipped
		p = p[skipped:]
		if len(p) > 0 {
			s.field = append(s.field, p[0])
			p = p[1:]
			s.readField()
		}
	}
}

func (s *seeker) searchForKey(p []byte) {
	size := len(keyEntry)
	s.tail = append(s.tail, p[:min(size, len(p))]...)
	s.call.HasKey = bytes.Contains(s.tail, keyEntry) || bytes.Contains(p, keyEntry)
	if len(p) > size {
		s.tail = append(s.tail[:0], p[len(p)-size:]...)
	} else {
		s.tail = append(s.tail[:0], s.tail[max(0, len(s.tail)-size):]...)
	}
}

// readField is for each byte that has been added to the field. All of a request's fields have a length, so one that has none cannot be searched.
func (s *seeker) readField() {
	number, wireType, tagSize := protowire.ConsumeTag(s.field)
	length, lengthSize := protowire.ConsumeVarint(s.field[max(tagSize, 0):])
	content := s.field[min(max(tagSize+lengthSize, 0), len(s.field)):]
	switch {
	case tagSize < 0 || lengthSize < 0:
		s.call.HasPush = len(s.field) > 2*binary.MaxVarintLen64
	case wireType != protowire.BytesType:
		s.call.HasPush = true
	case number != numbersOf(s.call.Version).requestConfig:
		s.skipping = length
		s.field = s.field[:0]
	case length > maxConfiguration:
		s.call.HasPush = true
	case uint64(len(content)) == length:
		s.call.HasPush = protoedit.Message(content).Get(configPush) != nil
		s.field = s.field[:0]
	}
}

func (s *seeker) close() {
	if s.gunzip != nil {
		s.gunzip.Close()
		s.allowance = -1
	}
}
