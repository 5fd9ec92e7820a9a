---
awkward:
  QUOTES: it's "quoted" \' twice
  EXPANSIONS: "$HOME ${x} $(echo no) `echo no` !! * ; & | > #"
  TILDE: ~/a:~/b
  BACKSLASHES: a\nb\\c\
  LINES: "\none\r\n\ttwo \n\n"
  UNICODE: "é 日本語 🚀"
  JINJA: !unsafe "{{ x }} {% if %} {# y #} ${#z}"  # noqa: jinja[invalid]
  EMPTY: ""
  TEXT_THAT_LOOKS_TYPED: "[1.10, None, 010]"
  _lower9: -n
