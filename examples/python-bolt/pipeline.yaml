# A Storm bolt, written with pystorm, splits posts into words and hashtags.
#
#   pip install pystorm
#   tailrace run examples/python-bolt/pipeline.yaml
name: python-bolt

sources:
  posts: {type: file, path: posts.txt}

processors:
  split:
    type: exec
    input: posts
    protocol: storm
    command: ["${PYTHON:-python3}", split.py]
    conf: {shortest.word: 4}
    schema: {word: text, length: int}
    streams:
      tags: {tag: text}

sinks:
  words: {type: file, input: split, path: out/words.jsonl}
  tags: {type: file, input: split.tags, path: out/tags.jsonl}

tests:
  - name: hashtags go to their own stream, and short words nowhere
    given:
      posts: ["The river is high #Flood"]
    expect:
      words: [{word: river, length: 5}, {word: high, length: 4}]
      tags: [{tag: flood}]
