version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    depguard:
      rules:
        shared:
          files: ["**/shared/**"]
          deny:
            - {pkg: sexton/functions, desc: "imports point one way: handler, functions, shared"}
            - {pkg: sexton/handler, desc: "imports point one way: handler, functions, shared"}
        functions:
          files: ["**/functions/**"]
          deny:
            - {pkg: sexton/handler, desc: "imports point one way: handler, functions, shared"}
        product:
          files: ["$all", "!$test", "!**/shared/testbed/**"]
          deny:
            - {pkg: sexton/shared/testbed, desc: the testbed is never linked into the handler}
        collect:
          files: ["**/shared/jobs/collect/*.go"]
          deny:
            - {pkg: github.com/Azure, desc: the decision knows no SDK}
            - {pkg: google.golang.org, desc: the decision knows no SDK}
        purge:
          files: ["**/shared/jobs/purge/*.go"]
          deny:
            - {pkg: github.com/Azure, desc: the stages know no SDK}
            - {pkg: google.golang.org, desc: the stages know no SDK}

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [sexton]
