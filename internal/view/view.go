// Package view converts between strings and bytes without a copy, for messages that may have megabytes.
package view

import "unsafe"

// Bytes returns a string's bytes, to which nothing may write.
func Bytes(text string) []byte {
	return unsafe.Slice(unsafe.StringData(text), len(text)) //nolint:gosec // The caller only reads them.
}

// String returns bytes as a string. They must not change while that is in use.
func String(content []byte) string {
	return unsafe.String(unsafe.SliceData(content), len(content)) //nolint:gosec // The caller leaves them alone.
}

// Offset returns where part begins in whole, if it is a slice of that very string and not a copy.
func Offset(whole, part string) (offset int, isWithin bool) {
	distance := uintptr(unsafe.Pointer(unsafe.StringData(part))) - uintptr(unsafe.Pointer(unsafe.StringData(whole))) //nolint:gosec // No pointer is made of it.
	return int(distance), distance < uintptr(len(whole))
}
