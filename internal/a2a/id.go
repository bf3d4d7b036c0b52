package a2a

const (
	minUniqueID = 16
	// MaxStoredID bounds the ids that go into a record, and so its size.
	MaxStoredID = 256
)

// MayBeReused reports whether an id is so short that an agent may give it to another task.
func MayBeReused(id string) bool { return len(id) < minUniqueID }

// IsRecoverable reports whether a task with this id can have a record.
func IsRecoverable(id string) bool { return !MayBeReused(id) && len(id) <= MaxStoredID }
