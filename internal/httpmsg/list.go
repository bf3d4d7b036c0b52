package httpmsg

import (
	"net/http"
	"slices"
	"strings"
)

// List returns the elements of a header whose lines are comma-separated lists.
func List(lines []string) (elements []string) {
	for element := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		element = strings.TrimSpace(element)
		if element != "" {
			elements = append(elements, element)
		}
	}
	return elements
}

// Lists reports whether such a header has the element, in any letter case.
func Lists(lines []string, element string) bool {
	return slices.ContainsFunc(List(lines), func(listed string) bool { return strings.EqualFold(listed, element) })
}

// AddToList adds the elements that a header lacks. It then has one line, since some clients read only the first.
func AddToList(header http.Header, name string, elements ...string) {
	for _, element := range elements {
		if !Lists(header[name], element) {
			header[name] = []string{strings.Join(append(List(header[name]), element), ", ")}
		}
	}
}

// RemoveFromList takes an element out of a header, and the header out of the message if nothing is left.
func RemoveFromList(header http.Header, name, element string) {
	if !Lists(header[name], element) {
		return
	}
	others := slices.DeleteFunc(List(header[name]), func(listed string) bool { return strings.EqualFold(listed, element) })
	if len(others) == 0 {
		delete(header, name)
	} else {
		header[name] = []string{strings.Join(others, ", ")}
	}
}
