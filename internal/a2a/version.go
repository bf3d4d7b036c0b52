package a2a

import (
	"net/http"
	"net/url"
	"strings"
)

// Version is a family of A2A releases that share their names and shapes.
type Version uint8

// The versions. V03 includes 0.2, and V10 stands in for any later one.
const (
	V03 Version = iota
	V01
	V10
)

// VersionHeader names the header, or the query parameter, in which a caller states its version.
const VersionHeader = "A2a-Version"

// StatedVersion is a version as a caller has written it, such as "1.0". It is empty if the caller has stated none.
type StatedVersion string

// VersionOf returns the version that a request states.
func VersionOf(r *http.Request) StatedVersion {
	if values := r.Header[VersionHeader]; len(values) > 0 && values[0] != "" {
		return StatedVersion(values[0])
	}
	if r.URL.RawQuery == "" {
		return ""
	}
	query, _ := url.ParseQuery(r.URL.RawQuery) // It returns the pairs that it could read.
	for name, values := range query {
		if strings.EqualFold(name, VersionHeader) {
			return StatedVersion(values[0])
		}
	}
	return ""
}

// Family returns the family whose shapes are closest to the stated version's.
func (v StatedVersion) Family() Version {
	if strings.HasPrefix(string(v), "0.") {
		return V03
	}
	return V10
}

// IsUnknown reports whether the version is later than 1.0, or is no version at all.
func (v StatedVersion) IsUnknown() bool {
	return v != "" && v != "1" && v != "1.0" && !strings.HasPrefix(string(v), "1.0.") && v.Family() != V03
}
