from astrosplit.cli import main

main()
