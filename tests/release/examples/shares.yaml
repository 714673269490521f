extends: vdn
mixer: examples.own_mixer:SharesMixer
evenness: 0.1   # the mixer's own key
