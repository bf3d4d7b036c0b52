package task

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// formatVersion is in every record. Later releases must open the samples in testdata.
const formatVersion = 2

// ErrUnreadable reports a record that is damaged, of an unknown version, for
// another task, or sealed with another secret.
var ErrUnreadable = errors.New("unreadable record")

var (
	errDamaged        = fmt.Errorf("%w: it is damaged", ErrUnreadable)
	errUnknownVersion = fmt.Errorf("%w: its format version is unknown", ErrUnreadable)
	errOtherTask      = fmt.Errorf("%w: it is for another task", ErrUnreadable)
	errOtherSecret    = fmt.Errorf("%w: it is damaged, or sealed with another secret", ErrUnreadable)
)

// decodeRecord reads the version first, since another version may give a field
// another type. It drops the JSON errors, which can quote the record.
func decodeRecord[Record aliasRecord | sendRecord](data []byte) (record Record, err error) {
	var head struct {
		Version json.RawMessage `json:"version"`
	}
	switch {
	case json.Unmarshal(data, &head) != nil || head.Version == nil:
		return record, errDamaged
	case string(head.Version) != "1" && string(head.Version) != strconv.Itoa(formatVersion):
		return record, errUnknownVersion
	case json.Unmarshal(data, &record) != nil:
		return record, errDamaged
	}
	return record, nil
}

// unreadable reports a record that could not be decoded.
func (a *access) unreadable(key string, err error) error {
	return a.store.fault(a.caller, opDecode, fmt.Errorf("%s: %w", key, err))
}
