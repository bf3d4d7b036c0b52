package a2a

import "unicode/utf8"

const (
	minUniqueID = 16
	// maxStoredID bounds the ids that go into a record, and so its size.
	maxStoredID = 256
)

// MayBeReused reports whether an id is so short that an agent may give it to another task.
func MayBeReused(id string) bool { return len(id) < minUniqueID }

// Storable returns id if a record can hold it, and otherwise "".
func Storable(id string) string {
	if len(id) > maxStoredID || !utf8.ValidString(id) {
		return ""
	}
	return id
}

// IsRecoverable reports whether a task with this id can have a record.
func IsRecoverable(id string) bool { return !MayBeReused(Storable(id)) }
