package classify

// aCount is a check that compares numbers, of which one only looks like a status.
const aCount = "expected & but|got & !status|http|code|expected 200|expected 2xx|too many requests|gateway|unavailable"

// statusRules match an HTTP status quoted in the text, when no other rule applies.
var statusRules = []builtinRule{
	{
		name: "quoted-402", class: BudgetExhausted, skipStatuses: []int{402},
		about:           "A provider answered 402",
		match:           []string{statusOf("402")},
		examples:        []string{"Request failed with status code 402"},
		counterExamples: []string{"could not read row 402"},
	},
	{
		name: "quoted-429", class: Transient, skipStatuses: []int{429},
		about:           "A provider answered 429, and names no lasting limit",
		match:           []string{statusOf("429") + "|too many requests|RESOURCE_EXHAUSTED|resource has been exhausted"},
		unless:          []string{aCount},
		examples:        []string{"429 Too Many Requests", "got status: RESOURCE_EXHAUSTED"},
		counterExamples: []string{"order 429 has no owner"},
	},
	{
		name: "quoted-5xx", class: Transient, skipStatuses: []int{408, 502, 503, 504, 529},
		about: "A provider or its gateway answered 408, 502, 503, 504 or 529",
		match: []string{
			statusOf("408", "502", "503", "504", "520", "521", "522", "523", "524", "529"),
			"service unavailable|temporarily unavailable|service is currently unavailable|bad gateway|gateway timeout|gateway time out|" +
				"status UNAVAILABLE|code Unavailable|14 UNAVAILABLE|503 UNAVAILABLE|no healthy upstream",
			"@failure 502 $|@failure 503 $|@failure 504 $",
			"520|521|522|523|524 ~ web server|origin",
		},
		unless: []string{
			"@final|@unauthorized|@unsupported|not enabled|is disabled|not exist|@setup|no longer available|been retired|been discontinued",
			rejection, aCount,
		},
		examples:        []string{"HTTP 503 from the model server", "rpc error: code = Unavailable"},
		counterExamples: []string{"nothing is known about port 503"},
	},
	{
		name: "quoted-500", class: Transient, skipStatuses: []int{500, 502, 504},
		about: "A provider or a tool answered 500, and names no cause",
		match: []string{
			statusOf("500") + " & @serverError|no body|unknown $|unknown error|unexpected error|something went wrong",
			statusOf("500") + " & 500 $ & !message|detail",
			"^ @serverError > req|request id & !internal error",
			"500 internal server error|error internal server error $|failed internal server error $",
			"failed 500 $",
			"@serverError 500 $",
		},
		unless: []string{
			lasting, rejection,
			"no > found",
			"ValueError|expected|undefined|null value|template|violates|not allowed",
		},
		examples:        []string{"Request failed with status code 500"},
		counterExamples: []string{"Error code: 500 - the chat template has no user turn", "Internal server error"},
	},
}
