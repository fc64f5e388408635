package template

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/table"
)

func TestAKeyGivesTheEndOfItsPeriod(t *testing.T) {
	const none, end = "", ".999999999Z"
	for _, c := range []struct{ template, key, want string }{
		{"{time:yyyy}", "2024", "2024-12-31T23:59:59" + end},
		{"*_{time:yyyy-MM}", "a_b_2024-02", "2024-02-29T23:59:59" + end},
		{"*_{time:yyyy-MM}", "2020-01_2024-02", "2024-02-29T23:59:59" + end},
		{"*_{time:yyyy-MM}", "2024-02", none},
		{"*_{time:yyyy-MM}", "a_2024-02-03", none},
		{"*_{time:yyyy-MM}", "a_2024-13", none},
		{"{time:yyyyMMddHH}", "2024123123", "2024-12-31T23:59:59" + end},
		{"{time:yyyyMMddHH}", "2024123124", none},
		{"{time:dd.MM.yyyy}", "30.02.2024", none},
		{"{time:dd.MM.yyyy}", "03.02.2024", "2024-02-03T23:59:59" + end},
		{"{time:yyyy-MM-dd'T'HH:mm:ss}*", "2024-02-03T04:05:06.123Z", "2024-02-03T04:05:06" + end},
		{"{time:yyyy年MM月}", "2024年02月", "2024-02-29T23:59:59" + end},
		{"log-{time:yyyy}", "LOG-2024", none},
		{"*{time:yyyy-MM}*", "2020-01 to 2024-02 and 2021-01", "2024-02-29T23:59:59" + end},
		{"*{time:yyyyMM}", "x20200105", none},
		{"**{time:yyyy}", "12001", none},
		{"a*b*{time:yyyy}", "ab12001", none},
		{"*_{time:yyyyMM}*", "order_2011059917", none},
		{"*_{time:yyyyMM}*", "order_201105-9917", "2011-05-31T23:59:59" + end},
		{"Orders{time:yyyy}*", "Orders2015000123", none},
		{"Orders{time:yyyy}0*", "Orders2015000123", none},
		{"{ticks}*", "06383966400000000007", none},
		{"{time:yyyyMMddT}*", "20240203T04", "2024-02-03T23:59:59" + end},
		{"*{time:yyyyMMdd}*", "acct-20011203_node120261226", "2026-12-26T23:59:59" + end},
		{"*{time:yyyyMMdd}*", "acct-20011203_202612260930", "2026-12-26T23:59:59" + end},
		{"*{time:yyyyMMdd}*", "20011203_945671103", "2001-12-03T23:59:59" + end},
		{"V2*{time:yyyy}", "V22024", "2024-12-31T23:59:59" + end},
		{"*___{ticks}", "0000000000000000003___0638396640000000000", "2024-01-01T00:00:00Z"},
		{"{Ticks}*", "0638396640000000000-7", "2024-01-01T00:00:00Z"},
		{"{ticks}_*", "638396640000000000_", "2024-01-01T00:00:00Z"},
		{"{ticks}", "+638396640000000000", none},
		{"a*b*{descending-ticks}", "axbx2516982335999999999", "2024-01-01T00:00:00Z"},
		{"a*b*{descending_ticks}", "axx2516982335999999999", none},
		{"a*a{ticks}", "a638396640000000000", none},
	} {
		moment, fits := Must(c.template).Match(c.key)
		if assert.Equal(t, c.want != none, fits, c) && fits {
			assert.Equal(t, c.want, moment.Format(time.RFC3339Nano), c)
		}
	}
}

func TestAWrongTemplateIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"{ticks": "brace", "ticks}": "brace", "{{ticks}}": "brace", "{ticks}_{ticks}": "only one", "{date}": "unknown placeholder", "{time}": "unknown placeholder",
		"{time:}": "needs yyyy", "{time:YYYY-MM}": "case counts", "{time:yyMM}": "other letters", "{time:yyyyMMddhh}": "other letters",
		"{time:yyyy-mm-dd}": "MM is the month", "{time:yyyyMMddHHMM}": "MM twice", "{time:MMdd}": "without yyyy", "{time:yyyy*}": "other letters",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestOnlyATimeThatSortsNarrowsTheRange(t *testing.T) {
	cutoff := time.Date(2024, 3, 6, 12, 30, 0, 0, time.UTC)
	for text, want := range map[string]table.Range{
		"{time:yyyyMMddHH}":     {Below: "2024030612"},
		"eu-{time:yyyy-MM}_*":   {From: "eu-", Below: "eu-2024-03"},
		"eu-{time:MM-yyyy}":     {From: "eu-", Below: "eu."},
		"eu-*{time:yyyy}":       {From: "eu-", Below: "eu."},
		"e{descending_ticks}_*": {From: "e2516925726000000000", Below: "f"},
	} {
		assert.Equal(t, []table.Range{want}, Must(text).RangesBefore(cutoff), text)
	}
}

func TestAGuessFitsItsKeyAndShowsNoneOfIt(t *testing.T) {
	for key, want := range map[string]string{
		"secret_2024-02": "*_{time:yyyy-MM}", "2024020304": "{time:yyyyMMddHH}", "secret20240203": "*{time:yyyyMMdd}",
		"secret|2024-02-03T04:05:06.7Z": "*|{time:yyyy-MM-ddTHH:mm:ss}.*",
	} {
		guesses := Guess(key)
		require.NotEmpty(t, guesses, key)
		assert.Equal(t, want, guesses[0].String())
		_, fits := guesses[0].Match(key)
		assert.True(t, fits, key)
	}
}
